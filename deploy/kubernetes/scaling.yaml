---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: gateway}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tax-service}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: tax-service}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: tax-service}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tax-service}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: joke-service}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: joke-service}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: joke-service}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: joke-service}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: target-finder}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: target-finder}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: target-finder}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: target-finder}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: target-router}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: target-router}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: target-router}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: target-router}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: account-service}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: account-service}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: account-service}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: account-service}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: bank-rates}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: bank-rates}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: bank-rates}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: bank-rates}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: fund-transfer}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: fund-transfer}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: fund-transfer}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: fund-transfer}
  minReplicas: 2
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
