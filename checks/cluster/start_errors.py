"""What a kubelet and its runtime say when a node cannot start any pod. The first entry that matches counts."""

from seatrial.checks.report.known_messages import Known

RUNTIME_DOWN = Known(
    pattern=r"container runtime is down|dial unix \S*(containerd|crio|dockerd?)\.sock: connect",
    cause="its container runtime is down",
    fix="Start the runtime on {where}, as with `systemctl restart containerd`. If it exits again, undo the last change "
    "to its settings, such as /etc/containerd/config.toml, and free space on its disk.",
)
RANGE_FULL = Known(
    pattern=r"no IP addresses available in range set: (?P<first>[\da-f.:]+)-(?P<last>[\da-f.:]+)",
    cause="every pod address from {first} to {last} is reserved",
    fix="If fewer pods run on {where} than that, remove the files in /var/lib/cni/networks/*/ that are named after an "
    "address which no pod has. Otherwise lower the kubelet's maxPods, or give nodes a larger range.",
)
CNI_ERRORS = (
    RANGE_FULL,
    Known(
        pattern="failed to assign an IP address to container|no (more )?IPs available|no more free affine blocks"
        "|range is full|no available addresses|not enough IPs|could not allocate IP in range|all pod CIDR ranges are",
        cause="the CNI has no free address for it",
        fix="Add addresses to the CNI's pool or to the subnet of {where}, or release those of pods that are gone. On a "
        "cloud, keep the kubelet's maxPods within what the machine's interfaces can hold.",
        confidence="likely",
    ),
    Known(
        pattern=r"(?P<file>/\S+/subnet\.env): no such file",
        cause="Flannel has not written {file}",
        fix="Get Flannel's pod running on {where}: it writes that file when it starts, so restart it if it runs. If "
        "Flannel was removed, remove its file from /etc/cni/net.d too.",
        confidence="likely",
    ),
    Known(
        pattern=r'(?P<bridge>[\w.-]+)\\?"? already has an IP address different from (?P<address>[\da-f.:/]+)',
        cause="the bridge {bridge} holds an address from an earlier pod range, and not {address}",
        fix="Drain {where}, run `ip link delete {bridge}` there, and uncordon it. The next pod makes the bridge anew.",
    ),
    Known(
        pattern=r"/var/lib/calico/nodename: no such file|unable to connect to cilium (daemon|agent)"
        r"|dial tcp 127\.0\.0\.1:(50051|6784): connect: connection refused",
        cause="the CNI's plugin finds no agent on the node",
        fix="Get the CNI's pod running on {where}. If that CNI was removed, remove its file from /etc/cni/net.d.",
        confidence="likely",
    ),
    Known(
        pattern=r"plugin type=.*(?-i:Unauthorized)",
        cause="the API server no longer accepts the CNI plugin's token",
        fix="Restart the CNI's pod on {where}, which writes a new token to /etc/cni/net.d, and correct the node's "
        "clock. If that CNI was removed, remove its file from that folder.",
        confidence="likely",
    ),
    Known(
        pattern="incompatible CNI versions|unsupported CNI result version",
        cause="a CNI plugin is too old for the cniVersion in its settings",
        fix="Install newer plugins in /opt/cni/bin on {where}, or lower cniVersion in the file in /etc/cni/net.d.",
    ),
)
RUNTIME_ERRORS = (
    RUNTIME_DOWN,
    Known(
        pattern=r"no space left on device.*inotify|inotify.*(no space left|too many open files)|fsnotify watcher",
        cause="the node has used up its inotify instances or watches",
        fix="On {where}, run `sysctl -w fs.inotify.max_user_instances=8192 fs.inotify.max_user_watches=1048576`, and "
        "keep both in /etc/sysctl.d.",
    ),
    Known(
        pattern=r"/sys/fs/cgroup\S*: (no space left on device|cannot allocate memory)",
        cause="the kernel can make no more cgroups",
        fix="Drain and reboot {where}, which frees those that have leaked, and upgrade its kernel.",
        confidence="likely",
    ),
    Known(
        pattern=r"(session key|keyring).*disk quota exceeded",
        cause="the kernel's quota of keys is used up",
        fix="On {where}, raise kernel.keys.maxkeys and kernel.keys.root_maxkeys with sysctl.",
    ),
    Known(
        pattern=r"(unshare|netns|namespace|mount)[^:]*: no space left on device",
        cause="the node has reached a limit on namespaces or mounts, or its disk is full",
        fix="On {where}, raise user.max_net_namespaces, its siblings and fs.mount-max with sysctl. If `df` shows a "
        "full disk, free that instead.",
        confidence="likely",
    ),
    Known(
        pattern="no space left on device|disk quota exceeded",
        cause="a disk of the node is out of space or inodes",
        fix="Free or add space on {where}, under the path in the evidence. `crictl rmi --prune` removes unused images.",
        confidence="likely",
    ),
    Known(
        pattern="read-only file system|input/output error",
        cause="a disk of the node fails, or is mounted read-only",
        fix="Drain {where}, repair the file system of the path in the evidence, and mount it for writing.",
        confidence="likely",
    ),
    Known(
        pattern=r'(?:get|pull\w*) sandbox image \\?"|pull\w* image \\?"\S*pause',
        cause="the runtime cannot pull its sandbox (pause) image",
        fix="Set the runtime's sandbox image on {where} to one that the node can pull (sandbox_image in "
        "/etc/containerd/config.toml), and restart the runtime. A pod's pull secret does not apply to that image.",
    ),
    Known(
        pattern=r'(?:no runtime for|failed to find runtime handler) \\?"?(?P<handler>[\w.-]+)',
        cause="the container runtime has no handler {handler}",
        fix="Add the runtime {handler} to the runtime's settings on {where} and restart it, or name another one as the "
        "default and in the RuntimeClass.",
    ),
    Known(
        pattern=r"(?P<program>[\w.-]*(runc|crun|container-runtime|containerd-shim)[\w.-]*)\\?\"?: "
        "(no such file or directory|executable file not found|file does not exist|permission denied)",
        cause="the container runtime cannot run its program {program}",
        fix="Install {program} on {where}, or correct its path in the runtime's settings and restart the runtime.",
    ),
    Known(
        pattern="expected cgroupsPath to be of format|cgroup driver.* is different|systemd not running on this host",
        cause="the kubelet and the container runtime do not use the same, working cgroup driver",
        fix="On {where}, make the kubelet's cgroupDriver and containerd's SystemdCgroup agree, and restart both.",
    ),
    Known(
        pattern="(fork|clone|pthread_create|start).*resource temporarily unavailable|create new OS thread",
        cause="the node can start no more processes",
        fix="On {where}, end whatever leaks processes, or raise kernel.pid_max, the runtime's TasksMax and the "
        "kubelet's podPidsLimit.",
        confidence="likely",
    ),
    Known(
        pattern="too many open files",
        cause="the node has run out of file descriptors or inotify instances",
        fix="On {where}, raise fs.inotify.max_user_instances and fs.file-max, and the runtime's LimitNOFILE.",
        confidence="likely",
    ),
    Known(
        pattern=r"open (?P<file>\S*resolv\.conf): no such file",
        cause="the kubelet's resolvConf, {file}, does not exist",
        fix="Start systemd-resolved on {where}, or set resolvConf in the kubelet's settings to a file that exists.",
    ),
    Known(
        pattern="apparmor_parser|apparmor failed to apply",
        cause="the runtime cannot load its AppArmor profile",
        fix="Install the package apparmor on {where}, and restart the runtime.",
        confidence="likely",
    ),
    Known(
        pattern="seccomp.*errno 524",
        cause="the kernel has no memory left for seccomp filters",
        fix="Raise net.core.bpf_jit_limit on {where} with sysctl, and upgrade its kernel, which leaks that memory.",
    ),
    Known(
        pattern="(unable|failed) to (apply|set|write|create|ensure).*cgroup|cgroup.*(not mounted|mountpoint)",
        cause="the pod's cgroup cannot be set up",
        fix="Turn on the cgroup controller that the evidence names on {where}, and install a runc that knows the "
        "node's version of cgroups.",
        confidence="likely",
    ),
)
START_ERRORS = (*CNI_ERRORS, *RUNTIME_ERRORS)
