apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
  - {major: 0, minor: 11, contract: v1beta2}
  - {major: 0, minor: 10, contract: v1beta2}
  # CAPMOX's releases. clusterctl upgrades only from a series that is listed here.
  - {major: 0, minor: 9, contract: v1beta2}
  - {major: 0, minor: 8, contract: v1beta2}
  - {major: 0, minor: 7, contract: v1beta1}
  - {major: 0, minor: 6, contract: v1beta1}
  - {major: 0, minor: 5, contract: v1beta1}
  - {major: 0, minor: 4, contract: v1beta1}
  - {major: 0, minor: 3, contract: v1beta1}
  - {major: 0, minor: 2, contract: v1beta1}
  - {major: 0, minor: 1, contract: v1beta1}
