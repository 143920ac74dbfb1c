#!/bin/bash
# A fresh one-node Kubernetes cluster, as with.sh starts it inside new namespaces.
# It has no kube-proxy, cluster DNS, storage or NetworkPolicy enforcement.
set -euo pipefail
node_ip=10.200.0.1 run=$state/cluster
retry() { for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; "$@"; }
start() { "$@" >"$run/$1.log" 2>&1 & }

rm -rf "$run"
mkdir -p "$run/cni"
chmod 700 "$run"
cd "$run"
export KUBECONFIG=$run/admin.conf HOME=$run

openssl req -x509 -newkey rsa:2048 -nodes -days 30 -keyout tls.key -out tls.crt -subj /CN=test \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip" 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >admin.conf <<END
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$run/tls.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
END
cat >containerd.toml <<END
version = 2
root = "$run/containerd"
[grpc]
address = "$sockets/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "$run/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/nightloop-test:1"
restrict_oom_score_adj = true # root may lack CAP_SYS_RESOURCE
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$(dirname "$(find "$tools/kubernetes" -type f -name host-local -print -quit)")"
conf_dir = "$run/cni"
END
cat >cni/10-test.conflist <<END
{"cniVersion": "0.4.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0",
  "ipam": {"type": "host-local", "subnet": "10.200.0.0/24", "gateway": "$node_ip"}}]}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$sockets/containerd.sock
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: "$run/tls.crt"}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
volumePluginDir: $run/flex
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
evictionHard: {memory.available: 100Mi}
END
# The test image, in the form that containerd imports. Its command lets it be every pod's pause container too.
ln -s "$tools/test-image.tar" layer.tar
cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["sleep", "infinity"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(openssl dgst -sha256 -r layer.tar | cut -c1-64)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/nightloop-test:1"], "Layers": ["layer.tar"]}]' >manifest.json

hostname node
ip link set lo up
ip link add cni0 type bridge
ip addr add $node_ip/24 dev cni0
ip link set cni0 up
# The kubelet and containerd write to fixed places under these.
for dir in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs "$dir"; done
mount --make-rshared /
# The kubelet sets these for the whole machine, so it gets private files to write instead.
for knob in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$knob" >"/run/${knob//\//.}"
    mount --bind "/run/${knob//\//.}" "/proc/sys/$knob"
done
for dir in /sys/fs/cgroup/*/; do mkdir -p "$dir$cgroup"; done
for file in cpuset.{cpus,mems}; do cat "/sys/fs/cgroup/cpuset/$file" >"/sys/fs/cgroup/cpuset/$cgroup/$file"; done

start containerd --config containerd.toml
start etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_ip \
    --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-cluster-ip-range 10.201.0.0/24 \
    --service-account-issuer test --service-account-key-file tls.key --service-account-signing-key-file tls.key \
    --kubelet-preferred-address-types InternalIP --kubelet-client-certificate tls.crt --kubelet-client-key tls.key
retry test -S "$sockets/containerd.sock"
tar -ch manifest.json config.json layer.tar | ctr -a "$sockets/containerd.sock" -n k8s.io images import -
retry kubectl get --raw /readyz
start kube-controller-manager --kubeconfig admin.conf --leader-elect=false --secure-port 0 \
    --service-account-private-key-file tls.key --root-ca-file tls.crt --flex-volume-plugin-dir "$run/flex"
start kube-scheduler --kubeconfig admin.conf --leader-elect=false --secure-port 0
start kubelet --kubeconfig admin.conf --config kubelet.yaml --root-dir "$run/kubelet" \
    --cert-dir "$run/kubelet/pki" --node-ip $node_ip
retry kubectl get serviceaccount default
retry kubectl wait --for=condition=Ready node/node --timeout=1s
retry sh -c 'test -z "$(kubectl get node node -o jsonpath={.spec.taints})"'
touch "$state/ready"
wait
