# Patched into every service's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  # An old pod is not stopped until clients have had time to find its replacement in DNS.
  minReadySeconds: 40
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The shutdown delay, and then the longest deadline.
      terminationGracePeriodSeconds: 75
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: service
          env:
            - {name: PORT, value: "8080"}
            - {name: WORKERS, value: "2"}
            - {name: ENVIRONMENT, value: prod}
            - {name: LOG_ENCODING, value: json}
            # CoreDNS may give out the pod's address for 30 s more, and clients look a name up
            # every 5 s, so the pod serves until none can still hold it.
            - {name: SHUTDOWN_DELAY, value: 40s}
          resources: {requests: {cpu: 250m, memory: 64Mi}}
          startupProbe: {httpGet: {path: /health/live, port: probes}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health/live, port: probes}, periodSeconds: 10}
          readinessProbe: {httpGet: {path: /health/ready, port: probes}, periodSeconds: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
