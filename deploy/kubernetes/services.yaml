# Headless, so that a name resolves to every ready pod and callers balance between them.
---
apiVersion: v1
kind: Service
metadata: {name: tax-service}
spec: {clusterIP: None, selector: {app: tax-service}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: joke-service}
spec: {clusterIP: None, selector: {app: joke-service}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: target-finder}
spec: {clusterIP: None, selector: {app: target-finder}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: target-router}
spec: {clusterIP: None, selector: {app: target-router}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: account-service}
spec: {clusterIP: None, selector: {app: account-service}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: bank-rates}
spec: {clusterIP: None, selector: {app: bank-rates}, ports: [{name: http, port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: fund-transfer}
spec: {clusterIP: None, selector: {app: fund-transfer}, ports: [{name: http, port: 8080}]}
---
# The one ordinary service: point your ingress or load balancer at it.
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec: {selector: {app: gateway}, ports: [{name: http, port: 80, targetPort: http}]}
