# Workers summarise, judge and embed. The jobs of one that dies go to the others.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: otel-traj-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: otel-traj-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-traj-worker}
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
      containers:
        - name: worker
          image: otel-traj:0.1.0
          args: [worker, --metrics-host=0.0.0.0, --metrics-port=6319]
          # OTEL_TRAJ_DATABASE_URL, and any other setting that the service and the workers share.
          envFrom:
            - secretRef: {name: otel-traj}
          ports:
            - {name: http, containerPort: 6319}
          # Ten minutes, for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 10Gi}
