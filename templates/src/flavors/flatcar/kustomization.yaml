apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  # Ignition has no Jinja, so the provider ID comes from the file that the seed adds.
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - {op: add, path: /spec/template/spec/format, value: ignition}
      - {op: replace, path: /spec/template/spec/users/0/name, value: core}
      - op: replace
        path: /spec/template/spec/joinConfiguration/nodeRegistration
        value:
          kubeletExtraArgs:
            - {name: provider-id, value: PROVIDER_ID_FROM_SEED}
      - op: add
        path: /spec/template/spec/preKubeadmCommands
        value:
          - sed -i "s|PROVIDER_ID_FROM_SEED|$COREOS_CUSTOM_PROVIDER_ID|" /etc/kubeadm.yml
      - op: add
        path: /spec/template/spec/ignition
        value:
          containerLinuxConfig:
            additionalConfig: |
              systemd:
                units:
                  - name: kubeadm.service
                    enabled: true
                    dropins:
                      - name: 10-proxmox.conf
                        contents: |
                          [Unit]
                          Wants=containerd.service network-online.target
                          After=containerd.service network-online.target

                          [Service]
                          EnvironmentFile=/etc/proxmox-env
                          Environment=PATH=/opt/bin:/usr/sbin:/usr/bin
  - target: {kind: KubeadmControlPlane}
    patch: |
      - {op: add, path: /spec/kubeadmConfigSpec/format, value: ignition}
      - {op: replace, path: /spec/kubeadmConfigSpec/users/0/name, value: core}
      - {op: add, path: /spec/kubeadmConfigSpec/ignition, value: {}}
      - {op: add, path: /spec/kubeadmConfigSpec/preKubeadmCommands/0, value: as on the workers}
replacements:
  - source: {kind: KubeadmConfigTemplate, fieldPath: spec.template.spec.ignition}
    targets:
      - select: {kind: KubeadmControlPlane}
        fieldPaths: [spec.kubeadmConfigSpec.ignition]
  - source: {kind: KubeadmConfigTemplate, fieldPath: spec.template.spec.preKubeadmCommands.0}
    targets:
      - select: {kind: KubeadmControlPlane}
        fieldPaths: [spec.kubeadmConfigSpec.preKubeadmCommands.0]
  - source:
      kind: KubeadmConfigTemplate
      fieldPath: spec.template.spec.joinConfiguration.nodeRegistration
    targets:
      - select: {kind: KubeadmControlPlane}
        fieldPaths:
          - spec.kubeadmConfigSpec.initConfiguration.nodeRegistration
          - spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration
