apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: breakwater

resources: [namespace.yaml, deployments.yaml, services.yaml, scaling.yaml, redis.yaml, network-policies.yaml]

patches:
  - {path: common.yaml, target: {kind: Deployment, labelSelector: tier=service}}

# Push the images from `make images` to a registry of yours, and name it here.
images:
  - {name: breakwater-gateway, newName: registry.example/breakwater-gateway, newTag: 0.1.0}
  - {name: breakwater-tax-service, newName: registry.example/breakwater-tax-service, newTag: 0.1.0}
  - {name: breakwater-joke-service, newName: registry.example/breakwater-joke-service, newTag: 0.1.0}
  - {name: breakwater-target-finder, newName: registry.example/breakwater-target-finder, newTag: 0.1.0}
  - {name: breakwater-target-router, newName: registry.example/breakwater-target-router, newTag: 0.1.0}
  - {name: breakwater-account-service, newName: registry.example/breakwater-account-service, newTag: 0.1.0}
  - {name: breakwater-bank-rates, newName: registry.example/breakwater-bank-rates, newTag: 0.1.0}
  - {name: breakwater-fund-transfer, newName: registry.example/breakwater-fund-transfer, newTag: 0.1.0}
