# One replica with no disk: all that it holds expires, and the services work without it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7-bookworm
          args: [redis-server, --save, "", --maxmemory, 128mb, --maxmemory-policy, volatile-ttl]
          resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 192Mi}}
          readinessProbe: {exec: {command: [redis-cli, ping]}}
          livenessProbe: {tcpSocket: {port: 6379}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {app: redis}, ports: [{name: redis, port: 6379}]}
