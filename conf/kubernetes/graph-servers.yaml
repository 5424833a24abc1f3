# A StatefulSet for each shard: for another, copy the last and raise SHARDS.
# Clients find the pods through ZooKeeper; the Service is for metrics.
apiVersion: v1
kind: Service
metadata:
  name: pontis-graph
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: pontis, app.kubernetes.io/component: graph-server}
  ports:
    - {name: http, port: 9190, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pontis-graph
spec:
  maxUnavailable: 1 # so a shard with two replicas always keeps one
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pontis, app.kubernetes.io/component: graph-server}
---
apiVersion: v1
kind: List # so that they share one pod
items:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: pontis-shard-0
    spec:
      replicas: 2
      serviceName: pontis-graph
      podManagementPolicy: Parallel
      selector:
        matchLabels: &shard0 {app.kubernetes.io/name: pontis, app.kubernetes.io/component: graph-server, pontis/shard: "0"}
      template:
        metadata:
          labels: *shard0
        spec: &pod
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 600 # once a compacted build has replaced it, it serves its last readers
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          topologySpreadConstraints:
            - maxSkew: 1 # a shard's replicas share a machine only if there are fewer machines than replicas
              topologyKey: kubernetes.io/hostname
              whenUnsatisfiable: DoNotSchedule
              nodeTaintsPolicy: Honor
              labelSelector:
                matchLabels: &servers {app.kubernetes.io/name: pontis, app.kubernetes.io/component: graph-server}
              matchLabelKeys: [pontis/shard]
            - maxSkew: 1 # and all servers spread evenly, if they can
              topologyKey: kubernetes.io/hostname
              whenUnsatisfiable: ScheduleAnyway
              labelSelector: {matchLabels: *servers}
          containers:
            - name: graph-server
              image: pontis
              command:
                - sh
                - -ec
                - |
                  exec graph_server --data_dir "$DATA_DIR" --shard_idx "$SHARD" --shard_num "$SHARDS" \
                      --zk_addr "$ZK_ADDR" --zk_path "$ZK_PATH" --connect_timeout 600 --threads "$CPUS" \
                      --listen "$POD_IP:9100" --http_listen "$POD_IP:9190" --update_memory 512M
              envFrom:
                - configMapRef: {name: pontis}
                - secretRef: {name: pontis-storage}
              env:
                - {name: SHARDS, value: "2"}
                - {name: SHARD, valueFrom: {fieldRef: {fieldPath: "metadata.labels['pontis/shard']"}}}
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                - {name: CPUS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
              ports:
                - {name: grpc, containerPort: 9100}
                - {name: http, containerPort: 9190}
              # /healthz answers from before the load, so a long one needs no startup probe.
              livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
              readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5, periodSeconds: 5}
              resources:
                requests: {cpu: "2", memory: 2Gi} # 1.15 times the shard's files, and room for calls and updates
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: pontis-shard-1
    spec:
      replicas: 2
      serviceName: pontis-graph
      podManagementPolicy: Parallel
      selector:
        matchLabels: &shard1 {app.kubernetes.io/name: pontis, app.kubernetes.io/component: graph-server, pontis/shard: "1"}
      template:
        metadata:
          labels: *shard1
        spec: *pod
