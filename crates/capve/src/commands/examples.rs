//! The examples that `--help` ends with. A test parses each.

pub(super) const CAPVE: &str = "\
Examples:
  capve doctor                  # check the Proxmox that PROXMOX_URL names
  capve vms                     # list the VMs of all clusters
  capve host drain pve2         # move them off a host";

pub(super) const MANAGER: &str = "\
The token's secret comes from the variable PROXMOX_SECRET.

Examples:
  capve manager --leader-elect --credentials-secret=capmox-manager-credentials   # as deployed
  capve manager --enable-webhooks=false --namespace=team --v=2                   # from a workstation";

pub(super) const DOCTOR: &str = "\
The token's secret comes from the variable PROXMOX_SECRET.

Examples:
  capve doctor                                          # check Proxmox and the token
  clusterctl generate cluster demo | capve doctor -f -  # and a cluster, before it is applied
  capve doctor --print-role --with images               # the commands that make a token
  capve doctor --smoke --template 9000                  # clone, start and delete one VM
  capve doctor --takeover                               # what would change without CAPMOX";

pub(super) const HOST: &str = "\
Examples:
  capve host drain pve2 --return    # migrate its VMs away, and back later
  capve host drain pve2 --replace   # have Cluster API replace its machines
  capve host uncordon pve2          # put it back into service";

pub(super) const REBALANCE: &str = "\
Examples:
  capve rebalance --dry-run         # print the moves
  capve rebalance --cluster demo    # make those of one cluster";

pub(super) const VMS: &str = "\
Examples:
  capve vms --host pve2             # what runs on a host
  capve vms 142 -o json             # whose a VM is
  capve vms --orphans               # capve's VMs that no machine holds
  capve vms --delete-orphan 142     # destroy one of those";

pub(super) const COMPLETION: &str = "\
Examples:
  source <(capve completion bash)
  capve completion zsh > ~/.zfunc/_capve
  capve completion fish > ~/.config/fish/completions/capve.fish";
