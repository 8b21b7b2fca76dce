# Databases, brokers and stores. What lives inside one, such as a user or a topic, is stateful too: to delete the
# object is to delete that.

# CloudNativePG.
- group: postgresql.cnpg.io
  kind: Cluster
  stateful: true
  readyReplicasPath: .status.readyInstances
  health:
    ready: >-
      self.status.phase == 'Cluster in healthy state' &&
      self.status.?readyInstances.orValue(0) >= self.spec.?instances.orValue(1)
    failed: self.status.phase.startsWith('Cluster is unrecoverable')
    message: self.status.phase
- {group: postgresql.cnpg.io, kind: Backup, stateful: true}
- {group: postgresql.cnpg.io, kind: ScheduledBackup, stateful: true}
- {group: postgresql.cnpg.io, kind: Database, stateful: true}
- {group: postgresql.cnpg.io, kind: Publication, stateful: true}
- {group: postgresql.cnpg.io, kind: Subscription, stateful: true}
- {group: postgresql.cnpg.io, kind: Pooler, stateless: true}
- {group: postgresql.cnpg.io, kind: ImageCatalog, stateless: true, health: {ready: "true"}}
- {group: postgresql.cnpg.io, kind: ClusterImageCatalog, stateless: true, health: {ready: "true"}}

# Zalando's Postgres operator.
- group: acid.zalan.do
  kind: postgresql
  stateful: true
  health:
    ready: self.status.PostgresClusterStatus == 'Running'

# Crunchy Postgres.
- group: postgres-operator.crunchydata.com
  kind: PostgresCluster
  stateful: true
  health:
    ready: >-
      size(self.status.instances) > 0 &&
      self.status.instances.all(i, i.?replicas.orValue(0) > 0 &&
        i.?readyReplicas.orValue(0) == i.replicas && i.?updatedReplicas.orValue(0) == i.replicas) &&
      self.?spec.?instances.orValue([]).all(wanted,
        self.status.instances.exists(i, i.replicas >= wanted.?replicas.orValue(1) &&
          (wanted.?name.orValue('') == '' || i.name == wanted.name))) &&
      self.status.?conditions.orValue([]).all(c, c.status != 'False' ||
        !(c.type in ['Progressing', 'ProxyAvailable', 'PGBackRestReplicaRepoReady', 'PGBackRestRepoHostReady']))

# Percona.
- group: pxc.percona.com
  kind: PerconaXtraDBCluster
  stateful: true
  health: &percona
    ready: self.status.state == 'ready'
- {group: psmdb.percona.com, kind: PerconaServerMongoDB, stateful: true, health: *percona}
- {group: ps.percona.com, kind: PerconaServerMySQL, stateful: true, health: *percona}
- {group: pgv2.percona.com, kind: PerconaPGCluster, stateful: true, health: *percona}

# MariaDB and MySQL.
- group: k8s.mariadb.com
  kind: MariaDB
  stateful: true
  health: &ready
    ready: >-
      self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration >= self.metadata.?generation.orValue(0)))
- {group: k8s.mariadb.com, kind: MaxScale, stateful: true, health: *ready}
- {group: k8s.mariadb.com, kind: Database, stateful: true, health: *ready}
- {group: k8s.mariadb.com, kind: User, stateful: true, health: *ready}
- {group: k8s.mariadb.com, kind: Grant, stateful: true, health: *ready}
- {group: k8s.mariadb.com, kind: Connection, stateless: true, health: *ready}
- {group: k8s.mariadb.com, kind: Backup, stateful: true}
- {group: k8s.mariadb.com, kind: Restore, stateful: true}
- {group: k8s.mariadb.com, kind: SqlJob, stateful: true}
- {group: mysql.oracle.com, kind: InnoDBCluster, stateful: true}

# MongoDB.
- group: mongodbcommunity.mongodb.com
  kind: MongoDBCommunity
  stateful: true
  health:
    ready: self.status.phase == 'Running'

# Strimzi.
- {group: kafka.strimzi.io, kind: Kafka, stateful: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaTopic, stateful: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaUser, stateful: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaConnector, stateful: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaBridge, stateless: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaConnect, stateless: true, health: *ready}
- {group: kafka.strimzi.io, kind: KafkaMirrorMaker2, stateless: true, health: *ready}

# A pool reports only that its nodes have joined a cluster. The Kafka resource reports whether they work.
- group: kafka.strimzi.io
  kind: KafkaNodePool
  stateful: true
  health:
    ready: has(self.status.clusterId) && self.status.replicas == self.spec.replicas

# RabbitMQ.
- group: rabbitmq.com
  kind: RabbitmqCluster
  stateful: true
  health:
    ready: >-
      ['AllReplicasReady', 'ClusterAvailable'].all(name,
        self.status.conditions.exists(c, c.type == name && c.status == 'True')) &&
      self.status.conditions.all(c, c.type != 'ReconcileSuccess' || c.status == 'True')
- {group: rabbitmq.com, kind: Binding, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Exchange, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Federation, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Permission, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Policy, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Queue, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Shovel, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: User, stateful: true, health: *ready}
- {group: rabbitmq.com, kind: Vhost, stateful: true, health: *ready}

# Elastic Cloud on Kubernetes.
- group: elasticsearch.k8s.elastic.co
  kind: Elasticsearch
  stateful: true
  health:
    ready: self.status.health == 'green' && self.status.phase == 'Ready'

- group: kibana.k8s.elastic.co
  kind: Kibana
  stateless: true
  health: &green
    ready: >-
      self.status.health == 'green' &&
      self.status.?availableNodes.orValue(0) >= self.status.?expectedNodes.orValue(self.?spec.?count.orValue(0))
- {group: apm.k8s.elastic.co, kind: ApmServer, stateless: true, health: *green}
- {group: beat.k8s.elastic.co, kind: Beat, stateless: true, health: *green}
- {group: agent.k8s.elastic.co, kind: Agent, stateless: true, health: *green}
- {group: logstash.k8s.elastic.co, kind: Logstash, stateful: true, health: *green}

# Redis and its kin.
- group: redis.redis.opstreelabs.in
  kind: RedisCluster
  stateful: true
  health:
    ready: self.status.state == 'Ready'
- {group: redis.redis.opstreelabs.in, kind: Redis, stateful: true}
- {group: redis.redis.opstreelabs.in, kind: RedisReplication, stateful: true}
- {group: redis.redis.opstreelabs.in, kind: RedisSentinel, stateful: true}
- {group: databases.spotahome.com, kind: RedisFailover, stateful: true}
- {group: app.redislabs.com, kind: RedisEnterpriseCluster, stateful: true}
- {group: app.redislabs.com, kind: RedisEnterpriseDatabase, stateful: true}

- group: dragonflydb.io
  kind: Dragonfly
  stateful: true
  health:
    ready: self.status.phase in ['ready', 'Ready'] && !self.status.?isRollingUpdate.orValue(false)

# Altinity's ClickHouse operator.
- group: clickhouse.altinity.com
  kind: ClickHouseInstallation
  stateful: true
  health: &clickhouse
    ready: self.status.status == 'Completed'
- {group: clickhouse-keeper.altinity.com, kind: ClickHouseKeeperInstallation, stateful: true, health: *clickhouse}

# Others.
- {group: minio.min.io, kind: Tenant, stateful: true}
- {group: scylla.scylladb.com, kind: ScyllaCluster, stateful: true}
- {group: zookeeper.pravega.io, kind: ZookeeperCluster, stateful: true}
- {group: snapshot.storage.k8s.io, kind: VolumeSnapshot, stateful: true}
- {group: snapshot.storage.k8s.io, kind: VolumeSnapshotContent, stateful: true}
