apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-metallb-bgp
type: addons.cluster.x-k8s.io/resource-set
stringData:
  addresses.yaml: |
    apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata: {name: services, namespace: metallb-system}
    spec:
      addresses: ["${METALLB_IPV4_RANGE}", "${METALLB_IPV6_RANGE}"]
    ---
    apiVersion: metallb.io/v1beta1
    kind: BGPAdvertisement
    metadata: {name: services, namespace: metallb-system}
    spec:
      ipAddressPools: [services]
  peers.yaml: |
    apiVersion: metallb.io/v1beta2
    kind: BGPPeer
    metadata: {name: ipv4-1, namespace: metallb-system}
    spec:
      vrf: vrf-ext
      myASN: ${METALLB_IPV4_ASN}
      peerASN: ${METALLB_IPV4_BGP_PEER_ASN}
      peerAddress: "${METALLB_IPV4_BGP_PEER}"
      password: '${METALLB_IPV4_BGP_SECRET}'
      nodeSelectors:
        - matchLabels: {node-role.kubernetes.io/load-balancer: ""}
    ---
    apiVersion: metallb.io/v1beta2
    kind: BGPPeer
    metadata: {name: ipv4-2, namespace: metallb-system}
    spec:
      vrf: vrf-ext
      myASN: ${METALLB_IPV4_ASN}
      peerASN: ${METALLB_IPV4_BGP_PEER2_ASN}
      peerAddress: "${METALLB_IPV4_BGP_PEER2}"
      password: '${METALLB_IPV4_BGP_SECRET}'
      nodeSelectors:
        - matchLabels: {node-role.kubernetes.io/load-balancer: ""}
    ---
    apiVersion: metallb.io/v1beta2
    kind: BGPPeer
    metadata: {name: ipv6-1, namespace: metallb-system}
    spec:
      vrf: vrf-ext
      myASN: ${METALLB_IPV6_ASN}
      peerASN: ${METALLB_IPV6_BGP_PEER_ASN}
      peerAddress: "${METALLB_IPV6_BGP_PEER}"
      password: '${METALLB_IPV6_BGP_SECRET}'
      nodeSelectors:
        - matchLabels: {node-role.kubernetes.io/load-balancer: ""}
    ---
    apiVersion: metallb.io/v1beta2
    kind: BGPPeer
    metadata: {name: ipv6-2, namespace: metallb-system}
    spec:
      vrf: vrf-ext
      myASN: ${METALLB_IPV6_ASN}
      peerASN: ${METALLB_IPV6_BGP_PEER2_ASN}
      peerAddress: "${METALLB_IPV6_BGP_PEER2}"
      password: '${METALLB_IPV6_BGP_SECRET}'
      nodeSelectors:
        - matchLabels: {node-role.kubernetes.io/load-balancer: ""}
  # MetalLB only announces. This makes the same sessions accept the routers' routes.
  routes.yaml: |
    apiVersion: frrk8s.metallb.io/v1beta1
    kind: FRRConfiguration
    metadata: {name: accept-routes, namespace: metallb-system}
    spec:
      nodeSelector:
        matchLabels: {node-role.kubernetes.io/load-balancer: ""}
      bgp:
        routers:
          - vrf: vrf-ext
            asn: ${METALLB_IPV4_ASN}
            neighbors:
              - address: "${METALLB_IPV4_BGP_PEER}"
                asn: ${METALLB_IPV4_BGP_PEER_ASN}
                password: '${METALLB_IPV4_BGP_SECRET}'
                toReceive:
                  allowed: {mode: all}
              - address: "${METALLB_IPV4_BGP_PEER2}"
                asn: ${METALLB_IPV4_BGP_PEER2_ASN}
                password: '${METALLB_IPV4_BGP_SECRET}'
                toReceive:
                  allowed: {mode: all}
          - vrf: vrf-ext
            asn: ${METALLB_IPV6_ASN}
            neighbors:
              - address: "${METALLB_IPV6_BGP_PEER}"
                asn: ${METALLB_IPV6_BGP_PEER_ASN}
                password: '${METALLB_IPV6_BGP_SECRET}'
                toReceive:
                  allowed: {mode: all}
              - address: "${METALLB_IPV6_BGP_PEER2}"
                asn: ${METALLB_IPV6_BGP_PEER2_ASN}
                password: '${METALLB_IPV6_BGP_SECRET}'
                toReceive:
                  allowed: {mode: all}
