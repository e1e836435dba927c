apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - image.yaml
patches:
  - target: {kind: ProxmoxCluster}
    patch: |
      - {op: remove, path: /spec/controlPlaneEndpoint}
      - {op: add, path: /spec/controlPlaneEndpointClaim, value: {port: "${CONTROL_PLANE_ENDPOINT_PORT:=6443}"}}
      - {op: replace, path: /spec/dnsServers, value: '${DNS_SERVERS:=[${GATEWAY}]}'}
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - {op: remove, path: /spec/template/spec/sourceNode}
      - {op: remove, path: /spec/template/spec/templateID}
      - {op: add, path: /spec/template/spec/imageRef, value: {name: '${CLUSTER_NAME}'}}
      - {op: replace, path: /spec/template/spec/full, value: '${FULL_CLONE:=false}'}
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: replace
        path: /spec/kubeadmConfigSpec/preKubeadmCommands/1
        value: sh /etc/kube-vip/install.sh {{ ds.meta_data.control_plane_endpoint_host }} ${VIP_NETWORK_INTERFACE:=""}
      - op: replace
        path: /spec/kubeadmConfigSpec/postKubeadmCommands/0
        value: sh /etc/kube-vip/install.sh {{ ds.meta_data.control_plane_endpoint_host }} ${VIP_NETWORK_INTERFACE:=""}
