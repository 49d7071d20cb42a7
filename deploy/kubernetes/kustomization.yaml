# First create the two Secrets and the ConfigMap that docs/operating.md lists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service.yaml
  - worker.yaml
  - collector.yaml
images:
  # Add newName: the place to which you pushed the image of deploy/Dockerfile.
  - name: otel-traj
    newTag: 0.1.0
