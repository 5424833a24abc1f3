# Serves the model in MODEL_DIR at pontis-predictor:8080, to callers that have the token:
#   kubectl create secret generic pontis-predictor --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Service
metadata:
  name: pontis-predictor
spec:
  selector: {app.kubernetes.io/name: pontis, app.kubernetes.io/component: predictor}
  ports:
    - {name: api, port: 8080, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pontis-predictor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pontis, app.kubernetes.io/component: predictor}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pontis-predictor
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &predictors {app.kubernetes.io/name: pontis, app.kubernetes.io/component: predictor}
  template:
    metadata:
      labels: *predictors
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # more than --drain_delay and --drain_timeout together
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *predictors}
      containers:
        - name: predictor
          image: pontis
          command:
            - sh
            - -ec
            - |
              # The delay gives the Service time to stop sending connections to a pod that is ending.
              exec graph_predictor --zk_addr "$ZK_ADDR" --zk_path "$ZK_PATH" --connect_timeout 600 \
                  --model_dir "$MODEL_DIR" --workers "$CPUS" --threads "$CPUS" \
                  --listen "$POD_IP:8080" --http_listen "$POD_IP:9190" --drain_delay 5
          envFrom:
            - configMapRef: {name: pontis}
            - secretRef: {name: pontis-storage}
          env:
            - {name: PONTIS_TOKEN, valueFrom: {secretKeyRef: {name: pontis-predictor, key: token}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
          ports:
            - {name: api, containerPort: 8080}
            - {name: http, containerPort: 9190} # probes and metrics, which need no token or TLS here
          # /healthz answers from before the load, so a long one needs no startup probe.
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 5, periodSeconds: 5}
          resources:
            requests: {cpu: "2", memory: 2Gi} # two models while one takes over, and the items to recommend
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
