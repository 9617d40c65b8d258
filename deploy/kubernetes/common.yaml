# Patched into every service's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The shutdown delay, and then the longest deadline.
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: service
          env:
            - {name: PORT, value: "8080"}
            - {name: WORKERS, value: "2"}
            - {name: ENVIRONMENT, value: prod}
            - {name: LOG_ENCODING, value: json}
            # Time for callers to notice that the pod has left DNS.
            - {name: SHUTDOWN_DELAY, value: 10s}
          resources: {requests: {cpu: 250m, memory: 64Mi}}
          startupProbe: {httpGet: {path: /health/live, port: probes}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health/live, port: probes}, periodSeconds: 10}
          readinessProbe: {httpGet: {path: /health/ready, port: probes}, periodSeconds: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
