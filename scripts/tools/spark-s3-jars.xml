<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars with which the tests' Spark reaches MinIO. Nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lakegate</groupId>
  <artifactId>spark-s3-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <aws.version>2.29.52</aws.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.4.2</version>
      <exclusions>
        <!-- Every service of AWS, in 600 MB. The modules below are enough. -->
        <exclusion>
          <groupId>software.amazon.awssdk</groupId>
          <artifactId>bundle</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>s3-transfer-manager</artifactId>
      <version>${aws.version}</version>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>apache-client</artifactId>
      <version>${aws.version}</version>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>netty-nio-client</artifactId>
      <version>${aws.version}</version>
    </dependency>
  </dependencies>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <!-- Spark brings the other dependencies, in versions that these would hide. -->
          <includeGroupIds>org.apache.hadoop,software.amazon,org.reactivestreams</includeGroupIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
