import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/**
 * A real HDFS on loopback: two NameNodes, of which the first is active, and a DataNode. The arguments are a folder,
 * and each NameNode's RPC and HTTP port. A line of input, 0 or 1, makes that NameNode the active one.
 */
public final class Hdfs {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.setBoolean("dfs.namenode.delegation.token.always-use", true);
    MiniDFSNNTopology.NSConf service = new MiniDFSNNTopology.NSConf("lake");
    for (int node = 0; node < 2; node++) {
      service.addNN(
          new MiniDFSNNTopology.NNConf("nn" + node)
              .setIpcPort(Integer.parseInt(args[1 + 2 * node]))
              .setHttpPort(Integer.parseInt(args[2 + 2 * node])));
    }
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(conf, new File(args[0]))
            .nnTopology(new MiniDFSNNTopology().addNameservice(service))
            .build();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = "0"; line != null; line = input.readLine()) {
      int active = Integer.parseInt(line);
      cluster.transitionToStandby(1 - active);
      cluster.transitionToActive(active);
      System.out.println("active: " + active);
    }
    System.exit(0);
  }
}
