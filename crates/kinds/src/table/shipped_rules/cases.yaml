# Each case gives a kind, the state expected of it, and a spec and status. The generation is 2. A condition may be
# written as Type=Status, for one of the present generation.
- {kind: argoproj.io/Rollout, is: Ready, status: {phase: Healthy, observedGeneration: "2"}}
- {kind: argoproj.io/Rollout, is: Progressing, status: {phase: Healthy, observedGeneration: "1"}}
- {kind: argoproj.io/Rollout, is: Progressing, status: {phase: Paused}}
- {kind: argoproj.io/Rollout, is: Failed, status: {phase: Degraded}}
- {kind: argoproj.io/AnalysisRun, is: Ready, status: {phase: Successful}}
- {kind: argoproj.io/AnalysisRun, is: Failed, status: {phase: Error}}

- {kind: gateway.networking.k8s.io/GatewayClass, is: Ready, status: {conditions: [Accepted=True]}}
- kind: gateway.networking.k8s.io/Gateway
  is: Ready
  status: {conditions: [Accepted=True, Programmed=True], listeners: [{conditions: [Conflicted=False]}]}
- kind: gateway.networking.k8s.io/Gateway
  is: Degraded
  status: {conditions: [Accepted=True, Programmed=True], listeners: [{conditions: [Conflicted=True]}]}
- {kind: gateway.networking.k8s.io/Gateway, is: Progressing, status: {conditions: [Accepted=True]}}
- {kind: gateway.networking.k8s.io/HTTPRoute, is: Progressing, status: {parents: []}}
- kind: gateway.networking.k8s.io/HTTPRoute
  is: Progressing
  status: {parents: [{conditions: [Accepted=True]}, {conditions: [Accepted=True, ResolvedRefs=False]}]}
- kind: gateway.networking.k8s.io/HTTPRoute
  is: Ready
  spec: {parentRefs: [{name: new}]}
  status:
    parents: [{conditions: [Accepted=True]}, {conditions: [{type: Accepted, status: "False", observedGeneration: 1}]}]
- kind: gateway.networking.k8s.io/HTTPRoute
  is: Progressing
  spec: {parentRefs: [{name: fast}, {name: slow}]}
  status:
    parents: [{conditions: [Accepted=True]}, {conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]
- {kind: gateway.networking.k8s.io/BackendTLSPolicy, is: Ready, status: {ancestors: [{conditions: [Accepted=True]}]}}

- {kind: cert-manager.io/Certificate, is: Ready, status: {conditions: [Ready=True, Issuing=True]}}
- kind: cert-manager.io/Certificate
  is: Progressing
  status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
- {kind: trust.cert-manager.io/Bundle, is: Ready, status: {conditions: [Synced=True]}}

- {kind: helm.toolkit.fluxcd.io/HelmRelease, is: Failed, status: {conditions: [Ready=False, Stalled=True]}}
- {kind: source.toolkit.fluxcd.io/HelmRepository, is: Ready, spec: {type: oci}}
- {kind: source.toolkit.fluxcd.io/HelmRepository, is: Progressing}
- {kind: notification.toolkit.fluxcd.io/Alert, is: Ready}
- {kind: notification.toolkit.fluxcd.io/Alert, is: Progressing, status: {conditions: [Ready=False]}}

- {kind: keda.sh/ScaledObject, is: Ready, status: {conditions: [Ready=True, Active=False, Fallback=Unknown]}}
- {kind: keda.sh/ScaledObject, is: Degraded, status: {conditions: [Ready=True, Fallback=True]}}

- kind: apps.kruise.io/CloneSet
  is: Ready
  spec: {replicas: 4, updateStrategy: {partition: 50%}}
  status: {observedGeneration: 2, readyReplicas: 4, updatedReadyReplicas: 2, expectedUpdatedReplicas: 2}
- kind: apps.kruise.io/CloneSet
  is: Progressing
  spec: {replicas: 4}
  status: {observedGeneration: 2, readyReplicas: 4, updatedReadyReplicas: 2}
- kind: apps.kruise.io/StatefulSet
  is: Ready
  spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}
  status: {observedGeneration: 2, readyReplicas: 3, updatedReplicas: 1}
- kind: apps.kruise.io/DaemonSet
  is: Ready
  status: {observedGeneration: 2, desiredNumberScheduled: 2, numberAvailable: 2, updatedNumberScheduled: 2}
- {kind: apps.kruise.io/BroadcastJob, is: Ready, status: {phase: completed}}
- {kind: apps.kruise.io/SidecarSet, is: Ready, status: {matchedPods: 2, readyPods: 2}}
- {kind: rollouts.kruise.io/Rollout, is: Ready, status: {phase: Healthy}}

- {kind: monitoring.coreos.com/Prometheus, is: Ready, status: {conditions: [Available=True, Reconciled=True]}}
- {kind: monitoring.coreos.com/Prometheus, is: Degraded, status: {conditions: [Available=Degraded, Reconciled=True]}}
- {kind: monitoring.coreos.com/ServiceMonitor, is: Ready}
- {kind: monitoring.coreos.com/ServiceMonitor, is: Progressing, status: {bindings: [{conditions: [Accepted=False]}]}}

- {kind: external-secrets.io/ClusterExternalSecret, is: Ready, status: {conditions: [NotReady=True, Ready=True]}}
- {kind: external-secrets.io/ClusterExternalSecret, is: Progressing, status: {conditions: [Ready=True, NotReady=True]}}

- kind: postgresql.cnpg.io/Cluster
  is: Ready
  spec: {instances: 3}
  status: {phase: Cluster in healthy state, readyInstances: 3}
- {kind: postgresql.cnpg.io/Cluster, is: Progressing, spec: {instances: 3}, status: {phase: Cluster in healthy state}}
- {kind: acid.zalan.do/postgresql, is: Ready, status: {PostgresClusterStatus: Running}}
- {kind: acid.zalan.do/postgresql, is: Degraded, status: {PostgresClusterStatus: SyncFailed}}
- kind: postgres-operator.crunchydata.com/PostgresCluster
  is: Ready
  spec: {instances: [{name: main, replicas: 2}]}
  status: {instances: [{name: main, replicas: 2, readyReplicas: 2, updatedReplicas: 2}]}
- kind: postgres-operator.crunchydata.com/PostgresCluster
  is: Progressing
  spec: {instances: [{name: main, replicas: 3}]}
  status: {instances: [{name: main, replicas: 2, readyReplicas: 2, updatedReplicas: 2}]}
- {kind: psmdb.percona.com/PerconaServerMongoDB, is: Ready, status: {state: ready}}
- {kind: mongodbcommunity.mongodb.com/MongoDBCommunity, is: Ready, status: {phase: Running}}
- {kind: kafka.strimzi.io/KafkaNodePool, is: Ready, spec: {replicas: 3}, status: {clusterId: abc, replicas: 3}}
- {kind: rabbitmq.com/RabbitmqCluster, is: Ready, status: {conditions: [AllReplicasReady=True, ClusterAvailable=True]}}
- {kind: rabbitmq.com/RabbitmqCluster, is: Progressing, status: {conditions: [ClusterAvailable=True]}}
- {kind: elasticsearch.k8s.elastic.co/Elasticsearch, is: Ready, status: {health: green, phase: Ready}}
- {kind: elasticsearch.k8s.elastic.co/Elasticsearch, is: Degraded, status: {health: red, phase: Ready}}
- {kind: kibana.k8s.elastic.co/Kibana, is: Ready, spec: {count: 2}, status: {health: green, availableNodes: 2}}
- {kind: redis.redis.opstreelabs.in/RedisCluster, is: Ready, status: {state: Ready}}
- {kind: dragonflydb.io/Dragonfly, is: Ready, status: {phase: ready}}
- {kind: clickhouse.altinity.com/ClickHouseInstallation, is: Ready, status: {status: Completed}}

- {kind: traefik.io/Middleware, is: Ready}
- {kind: networking.istio.io/VirtualService, is: Applied}
- {kind: projectcontour.io/HTTPProxy, is: Degraded, status: {currentStatus: invalid}}
