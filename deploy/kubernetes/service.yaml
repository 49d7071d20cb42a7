# Replicas that receive, assemble and answer. They keep no state, so any of them takes any request.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: otel-traj
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: otel-traj}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-traj}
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
            matchLabels: {app.kubernetes.io/name: otel-traj}
      containers:
        - name: otel-traj
          image: otel-traj:0.1.0
          args: [serve, --no-processing]
          # OTEL_TRAJ_DATABASE_URL, and any other setting that the service and the workers share.
          envFrom:
            - secretRef: {name: otel-traj}
          ports:
            - {name: http, containerPort: 6318}
            - {name: grpc, containerPort: 6317}
          # Ten minutes, for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # This one ignores the database, whose outage a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 8
          # Requests still arrive for a moment after the pod has left the Service.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: otel-traj
spec:
  selector: {app.kubernetes.io/name: otel-traj}
  ports:
    - {name: http, port: 6318, targetPort: http}
    - {name: grpc, port: 6317, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otel-traj
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: otel-traj}
