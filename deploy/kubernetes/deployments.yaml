# What is particular to each service; common.yaml adds the rest.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: service
          image: breakwater-gateway
          ports: [{name: http, containerPort: 8080}, {name: probes, containerPort: 8090}]
          resources: {limits: {memory: 512Mi}}
          env:
            - {name: REDIS_URL, value: "redis://redis"}
            - {name: ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: breakwater, key: ADMIN_TOKEN}}}
            - {name: BANKING_API_KEY_HASH, valueFrom: {secretKeyRef: {name: breakwater, key: BANKING_API_KEY_HASH}}}
            - {name: BANKING_AUTH, value: banking}
            # The API documents are fetched from the services, and need no key.
            - {name: DOCS, value: "off"}
            - {name: TAX_SERVICE_URL, value: "http://tax-service:8080"}
            - {name: JOKE_SERVICE_URL, value: "http://joke-service:8080"}
            - {name: TARGET_FINDER_URL, value: "http://target-finder:8080"}
            - {name: TARGET_ROUTER_URL, value: "http://target-router:8080"}
            - {name: ACCOUNT_SERVICE_URL, value: "http://account-service:8080"}
            - {name: BANK_RATES_URL, value: "http://bank-rates:8080"}
            - {name: FUND_TRANSFER_URL, value: "http://fund-transfer:8080"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tax-service, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: tax-service}}
  template:
    metadata: {labels: {app: tax-service}}
    spec:
      containers:
        - name: service
          image: breakwater-tax-service
          args: [prod]
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 256Mi}}
          env:
            - {name: TAXAPP_TAXCALCULATOR_BASEURL, valueFrom: {secretKeyRef: {name: breakwater, key: TAX_API_URL}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: joke-service, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: joke-service}}
  template:
    metadata: {labels: {app: joke-service}}
    spec:
      containers:
        - name: service
          image: breakwater-joke-service
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 256Mi}}
          env:
            - {name: REDIS_URL, value: "redis://redis"}
            - {name: EXTERNAL_SERVICE__RANDOM_NAME, valueFrom: {secretKeyRef: {name: breakwater, key: NAME_API_URL}}}
            - {name: EXTERNAL_SERVICE__RANDOM_JOKE, valueFrom: {secretKeyRef: {name: breakwater, key: JOKE_API_URL}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: target-finder, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: target-finder}}
  template:
    metadata: {labels: {app: target-finder}}
    spec:
      containers:
        - name: service
          image: breakwater-target-finder
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 768Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: target-router, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: target-router}}
  template:
    metadata: {labels: {app: target-router}}
    spec:
      containers:
        - name: service
          image: breakwater-target-router
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 512Mi}}
          env:
            - {name: REDIS_URL, value: "redis://redis"}
            - {name: HTTPBIN_URL, valueFrom: {secretKeyRef: {name: breakwater, key: HTTPBIN_URL}}}
            - {name: TARGET_FINDER_LINK, value: "http://target-finder:8080"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: account-service, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: account-service}}
  template:
    metadata: {labels: {app: account-service}}
    spec:
      containers:
        - name: service
          image: breakwater-account-service
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 256Mi}}
          env:
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: breakwater, key: ACCOUNTS_DATABASE_URL}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bank-rates, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: bank-rates}}
  template:
    metadata: {labels: {app: bank-rates}}
    spec:
      containers:
        - name: service
          image: breakwater-bank-rates
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 256Mi}}
          env:
            - {name: RATES_SOURCE, valueFrom: {secretKeyRef: {name: breakwater, key: RATES_SOURCE}}}
            - {name: RATES_REQUIRED, value: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fund-transfer, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: fund-transfer}}
  template:
    metadata: {labels: {app: fund-transfer}}
    spec:
      containers:
        - name: service
          image: breakwater-fund-transfer
          ports: [{name: probes, containerPort: 8080}]
          resources: {limits: {memory: 256Mi}}
          env:
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: breakwater, key: LEDGER_DATABASE_URL}}}
            - {name: ACCOUNT_SERVICE_URL, value: "http://account-service:8080"}
            - {name: BANK_RATES_URL, value: "http://bank-rates:8080"}
