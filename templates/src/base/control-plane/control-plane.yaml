apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    users:
      - name: root
        sshAuthorizedKeys: '[${VM_SSH_KEYS}]'
    initConfiguration:
      localAPIEndpoint:
        bindPort: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
        kubeletExtraArgs:
          - name: provider-id
            value: proxmox://{{ ds.meta_data.instance_id }}
    joinConfiguration:
      controlPlane:
        localAPIEndpoint:
          bindPort: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
        kubeletExtraArgs:
          - name: provider-id
            value: proxmox://{{ ds.meta_data.instance_id }}
    preKubeadmCommands:
      # The ClusterClass has the script in a template that cannot change, so it takes no port.
      - sed -i s/6443/${CONTROL_PLANE_ENDPOINT_PORT:=6443}/ /etc/kube-vip/install.sh
      - sh /etc/kube-vip/install.sh ${CONTROL_PLANE_ENDPOINT_IP} ${VIP_NETWORK_INTERFACE:=""}
    postKubeadmCommands:
      - sh /etc/kube-vip/install.sh ${CONTROL_PLANE_ENDPOINT_IP} ${VIP_NETWORK_INTERFACE:=""}
    files:
      # The script passes through clusterctl and Jinja, so it has no braces and no backslashes.
      - path: /etc/kube-vip/install.sh
        owner: root:root
        permissions: "0700"
        content: |
          #!/bin/sh
          # Usage: install.sh ADDRESS [INTERFACE]
          # Writes kube-vip's static pod. Runs before kubeadm, and again after it.
          set -e
          address=$1
          interface=$2
          case $address in
            *:*) prefix=128 ;;
            *) prefix=32 ;;
          esac

          # The kubelet looks up its own name, and could otherwise report the shared address.
          own=$(ip route get "$address" | grep -o 'src [^ ]*' | cut -d' ' -f2)
          if [ -n "$own" ] && [ "$own" != "$address" ] && ! grep -q "^$own " /etc/hosts; then
            echo "$own $(uname -n)" >> /etc/hosts || true
          fi

          # admin.conf gets its rights late in `kubeadm init`, which needs the address earlier.
          kubeconfig=/etc/kubernetes/admin.conf
          if [ ! -e $kubeconfig ] &&
            grep -qs '^kind: InitConfiguration' /run/kubeadm/kubeadm.yaml /etc/kubeadm.yml; then
            kubeconfig=/etc/kubernetes/super-admin.conf
          fi

          # kube-vip reaches this machine's own API server under the name "kubernetes".
          echo '127.0.0.1 localhost kubernetes' > /etc/kube-vip/hosts

          cat > /etc/kube-vip/pod.yaml <<EOF
          apiVersion: v1
          kind: Pod
          metadata:
            name: kube-vip
            namespace: kube-system
          spec:
            hostNetwork: true
            priorityClassName: system-node-critical
            containers:
              - name: kube-vip
                image: ghcr.io/kube-vip/kube-vip:v1.0.0
                args: [manager]
                env:
                  - name: address
                    value: "$address"
                  - name: vip_subnet
                    value: "$prefix"
                  - name: vip_interface
                    value: "$interface"
                  - name: port
                    value: "6443"
                  - name: cp_enable
                    value: "true"
                  - name: cp_namespace
                    value: kube-system
                  - name: vip_arp
                    value: "true"
                  - name: vip_leaderelection
                    value: "true"
                  - name: vip_leaseduration
                    value: "15"
                  - name: vip_renewdeadline
                    value: "10"
                  - name: vip_retryperiod
                    value: "2"
                securityContext:
                  capabilities:
                    add: [NET_ADMIN, NET_RAW]
                    drop: [ALL]
                volumeMounts:
                  - name: kubeconfig
                    mountPath: /etc/kubernetes/admin.conf
                    readOnly: true
                  - name: hosts
                    mountPath: /etc/hosts
                    readOnly: true
            volumes:
              - name: kubeconfig
                hostPath:
                  path: $kubeconfig
                  type: File
              - name: hosts
                hostPath:
                  path: /etc/kube-vip/hosts
                  type: File
          EOF
          mkdir -p /etc/kubernetes/manifests
          mv /etc/kube-vip/pod.yaml /etc/kubernetes/manifests/kube-vip.yaml
