# The generated CRDs, with conversion between v1alpha1 and v1alpha2.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/infrastructure.cluster.x-k8s.io_proxmoxclusters.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxclustertemplates.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxhostmaintenances.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxidentities.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoximages.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxmachines.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxmachinetemplates.yaml
  - bases/infrastructure.cluster.x-k8s.io_proxmoxwarmpools.yaml
patches:
  - path: conversion.yaml
    target:
      kind: CustomResourceDefinition
      name: proxmox(cluster|machine)(template)?s\..*
