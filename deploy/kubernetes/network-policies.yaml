# The gateway's public port is the only way in. A service's metrics share its port with its API,
# so whatever you let in to scrape them can also call it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-by-default}
spec: {podSelector: {}, policyTypes: [Ingress]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: anyone-to-gateway}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [gateway]}]}
  ingress:
    - ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway-to-services}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [tax-service, joke-service, target-router, fund-transfer, target-finder, account-service, bank-rates]}]}
  ingress:
    - from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [gateway]}]}}]
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: router-to-finder}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [target-finder]}]}
  ingress:
    - from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [target-router]}]}}]
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: transfers-to-accounts-and-rates}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [account-service, bank-rates]}]}
  ingress:
    - from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [fund-transfer]}]}}]
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-redis}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [redis]}]}
  ingress:
    - from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [gateway, joke-service, target-router]}]}}]
      ports: [{port: 6379}]
