# Required. Where the tables and the registry lie: a location such as s3://BUCKET/PREFIX, az://CONTAINER/PREFIX,
# gs://BUCKET/PREFIX or hdfs://CLUSTER/PATH, or a path under storage.mountPath.
warehouse: ""
# Other places where tables may lie.
allowLocations: []
# Outside catalogs by name, each with its options in the query. For example, prod: glue://eu-west-1
catalogs: {}
# A Secret whose keys are variables such as LAKEGATE_CATALOG_PROD_TOKEN.
catalogSecret: ""
# silent, error, warn, info or debug.
logLevel: info
# What the pods listen on. In an IPv6 cluster: "[::]".
listenHost: 0.0.0.0
# Replaces the prefix of every object's name.
fullnameOverride: ""

image:
  # Build it from the Dockerfile and push it to a registry of yours.
  repository: lakegate
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # As in a pod: [{ name: registry }]
  pullSecrets: []

storage:
  s3:
    region: ""
    # For a store other than Amazon's.
    endpoint: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without one, the service account's role is used.
    existingSecret: ""
    # AES256, aws:kms or aws:kms:dsse. Default: aws:kms with a key, and otherwise the bucket's own setting.
    encryption: ""
    kmsKeyId: ""
  azure:
    # The account that az:// means.
    accountName: ""
    # Its Blob address, if that is not the usual one.
    endpoint: ""
    # The client id of a workload identity. It annotates the service account and labels the pods.
    clientId: ""
    # Or a Secret, which holds one variable under its name: AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_ACCOUNT_KEY
    # or AZURE_STORAGE_SAS_TOKEN.
    existingSecret: ""
    key: AZURE_STORAGE_CONNECTION_STRING
  gcs:
    # Another address of the service, such as a private endpoint.
    endpoint: ""
    # The Google service account that a GKE workload identity acts as. It annotates the service account.
    serviceAccount: ""
    # Or a Secret with a key in key.json.
    existingSecret: ""
  hdfs:
    # The NameNodes' HTTP addresses. With several clusters, each is CLUSTER=URL.
    urls: []
    user: lakegate
    # Instead of the user: a Secret with a delegation token in `token`. A new one takes effect without a restart.
    tokenSecret: ""
  # A ReadWriteMany claim, for tables on a shared file system. It must support hard links.
  existingClaim: ""
  mountPath: /data

# Required: tokens, OIDC or tls.requireClientCertificate, or else allowUnauthenticated.
auth:
  # A Secret that holds the file for --auth-file.
  existingSecret: ""
  key: auth.json
  oidc:
    issuer: ""
    audience: ""
  # Lets anyone who reaches the Service read, change and drop every table.
  allowUnauthenticated: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it.
  existingSecret: ""
  # Whether the Secret has ca.crt. Without it, replicas check each other against the public authorities.
  hasCa: true
  # Callers must present a certificate that ca.crt signed. Replicas present their own.
  requireClientCertificate: false
  # The name in the certificate, which replicas expect of each other. Default: SERVICE.NAMESPACE.svc
  serverName: ""

redis:
  # An outside Redis: redis://, rediss:// or redis+sentinel://HOST:PORT,HOST:PORT/NAME. If empty, the chart runs one.
  url: ""
  # A Secret with the password. For the bundled Redis the chart makes one if this is empty.
  existingSecret: ""
  passwordKey: password
  # The key in that Secret of the Sentinels' own password, if they have one.
  sentinelPasswordKey: ""
  # The Sentinels' own ACL user, if they have one.
  sentinelUsername: ""
  # A Secret with ca.crt, if a private authority signed Redis's certificate.
  caSecret: ""
  bundled:
    image: redis:8.8.0
    # A write past this is refused. Keep it under the memory limit.
    maxMemoryMb: 768
    resources:
      requests: { cpu: 100m, memory: 256Mi }
      limits: { memory: 1Gi }
    nodeSelector: {}
    tolerations: []

tracing:
  # An OTLP/HTTP receiver, such as http://collector.monitoring:4318
  otlpEndpoint: ""

service:
  type: ClusterIP
  grpcPort: 50051
  # The console, the REST catalog, probes and metrics. Any replica answers, so an Ingress needs no sticky sessions.
  httpPort: 8181
  annotations: {}

serviceAccount:
  create: true
  name: ""
  # For example eks.amazonaws.com/role-arn. storage.azure and storage.gcs add their own.
  annotations: {}

# Merged over runAsNonRoot and the default seccomp profile. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000

coordinator:
  replicas: 2
  maxOpenTables: 1000
  # Compacts, expires and vacuums the tables that Lakegate created. The table property lakegate.upkeep overrides it.
  upkeep: true
  # A coordinator does the row work itself while it has no rewriter.
  # What DuckDB holds before it spills. Work on variants has as much again, so keep it under half the memory limit.
  memoryLimitMb: 512
  # Copies of remote objects that are kept while nobody uses them.
  cacheMb: 512
  # The volume for the cache, files in use and spills.
  scratchSize: 20Gi
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Default: spread over nodes and zones where possible.
  topologySpreadConstraints: []
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

rewriter:
  # Used when autoscaling is off.
  replicas: 2
  # Tasks at once, from each of the two queues.
  concurrency: 2
  memoryLimitMb: 2048
  cacheMb: 4096
  scratchSize: 50Gi
  resources:
    requests: { cpu: "1", memory: 3Gi }
    limits: { memory: 6Gi }
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 10
    targetCpuPercent: 70
    # More of the autoscaler's metrics, such as lakegate_task_queue_depth through an adapter.
    extraMetrics: []
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

monitoring:
  # These two need the Prometheus Operator. Give the labels by which it selects them.
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Limits who may connect to the pods. What the pods connect to is not limited.
networkPolicy:
  enabled: false
  # Peers that may call Lakegate. Default: every pod of this namespace.
  clients: []
  # Peers that may scrape. Default: every pod of this namespace.
  scrapers: []
