# Applications export to otel-traj-collector. A queue is sent only by its own pod: let it empty before you scale down.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otel-traj-collector
spec:
  replicas: 2
  serviceName: otel-traj-collector
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: otel-traj-collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-traj-collector}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would turn the Services' names into variables, OTEL_TRAJ_PORT among them.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: otel-traj-collector}
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.165.0
          # For a backend of your own, drop the second --config and set OTEL_TRAJ_BACKEND_URL below.
          args:
            - --config=/etc/otel-traj/otel-collector.yaml
            - --config=/etc/otel-traj/collector-no-backend.yaml
          env:
            - {name: OTEL_TRAJ_URL, value: "http://otel-traj:6318"}
            - name: OTEL_TRAJ_API_KEY
              valueFrom:
                secretKeyRef: {name: otel-traj-collector, key: OTEL_TRAJ_API_KEY}
            - {name: OTEL_TRAJ_COLLECTOR_GRPC, value: "0.0.0.0:4317"}
            - {name: OTEL_TRAJ_COLLECTOR_HTTP, value: "0.0.0.0:4318"}
            - {name: OTEL_TRAJ_COLLECTOR_QUEUE_DIR, value: /queue/otel-traj}
            # For each of three signals, which leaves room on the volume for compaction.
            - {name: OTEL_TRAJ_COLLECTOR_QUEUE_BYTES, value: "5000000000"}
          ports:
            - {name: grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            tcpSocket: {port: http}
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otel-traj, readOnly: true}
            - {name: queue, mountPath: /queue}
      volumes:
        - name: config
          configMap: {name: otel-traj-collector}
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 30Gi}
---
# The Collector asks senders for no key, so whoever reaches this Service can add runs.
apiVersion: v1
kind: Service
metadata:
  name: otel-traj-collector
spec:
  selector: {app.kubernetes.io/name: otel-traj-collector}
  ports:
    - {name: grpc, port: 4317, targetPort: grpc}
    - {name: http, port: 4318, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otel-traj-collector
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: otel-traj-collector}
