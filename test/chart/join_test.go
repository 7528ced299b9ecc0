//go:build e2e && join

package chart

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/config/bootstrap"
	"github.com/azscaler/azscaler/internal/externalgrpc/protos"
	"github.com/azscaler/azscaler/internal/kube"
	"github.com/azscaler/azscaler/test/cluster"
	"github.com/azscaler/azscaler/test/hosts"
)

func init() {
	if hosts.IsRuntime() {
		log.Fatal(hosts.RunRuntime(context.Background()))
	}
}

// kubeadmCluster is a real control plane, and hosts that are booted from the simulator's VMs.
type kubeadmCluster struct {
	namespace
	network *hosts.Network
	azure   *cluster.Azure
	// data is the custom data of each VM that has been booted.
	data map[string]string
}

// newKubeadmCluster runs the recipe's own custom data.
func newKubeadmCluster(t *testing.T) *kubeadmCluster {
	c, err := cluster.WithoutKubernetes()
	check(t, err)
	t.Cleanup(func() {
		for _, p := range c.Processes() {
			if t.Failed() {
				t.Logf("the end of %s's log:\n%s", p.Name, p.Tail(25))
			}
		}
		check(t, c.Close())
	})
	k := &kubeadmCluster{data: map[string]string{}}
	k.network, err = hosts.NewNetwork(t.Context(), c)
	check(t, err)
	variables := map[string]string{
		"KUBERNETES_VERSION": strings.TrimSpace(run(t, "kubeadm", "version", "-o", "short")), "PUBLIC_IP": "192.0.2.1",
		"INSTALL_SCRIPT": base64.StdEncoding.EncodeToString([]byte(read(t, examples+"/kubeadm/install.sh"))),
	}
	host, err := k.network.Boot(t.Context(), "control-plane", 4, os.Expand(read(t, examples+"/kubeadm/control-plane.yaml"), func(name string) string { return variables[name] }))
	check(t, err)
	if status, err := host.Wait(t.Context()); err != nil || status != 0 {
		t.Fatalf("the control plane's data ended with %d: %v", status, err)
	}
	check(t, c.Attach(host.Etc("kubernetes/admin.conf")))
	// Pods are refused until the controller manager has made their namespace's account.
	eventually(t, "the default service account exists", func() bool {
		return c.Client.Get().Namespace("default").Resource("serviceaccounts").Name("default").Do(t.Context()).Error() == nil
	})
	k.namespace, k.azure = newNamespace(t, c, "scaling", "restricted"), newAzure(t, azuresim.Scenario{})
	k.azure.Env = append(k.azure.Env, "NO_PROXY=10.0.0.4") // The control plane, in this test's own network.
	return k
}

// bootNewVMs starts a host for each VM that Azure has been asked for.
func (k *kubeadmCluster) bootNewVMs() {
	for _, call := range k.azure.Calls() {
		if name := path.Base(call.Path); call.Op == "PutVM" && k.data[name] == "" {
			var body struct {
				Properties struct{ OSProfile struct{ CustomData []byte } }
			}
			check(k.t, json.Unmarshal([]byte(call.Body), &body))
			k.data[name] = string(body.Properties.OSProfile.CustomData)
			_, err := k.network.Boot(k.t.Context(), name, 10+len(k.data), k.data[name])
			check(k.t, err)
		}
	}
}

func (k *kubeadmCluster) tokens() []corev1.Secret {
	var list corev1.SecretList
	check(k.t, k.cluster.Client.Get().Namespace("kube-system").Resource("secrets").Param("labelSelector", "azscaler.io/vm").Do(k.t.Context()).Into(&list))
	return list.Items
}

// refuses reports whether the API server answers the token with 401.
func (k *kubeadmCluster) refuses(token string) bool {
	config := rest.AnonymousClientConfig(k.cluster.Config)
	config.BearerToken = token
	client, err := rest.HTTPClientFor(config)
	check(k.t, err)
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodGet, config.Host+"/api", http.NoBody)
	check(k.t, err)
	reply, err := client.Do(request)
	check(k.t, err)
	check(k.t, reply.Body.Close())
	return reply.StatusCode == http.StatusUnauthorized
}

func (k *kubeadmCluster) wantAsPromised(d driver, node corev1.Node) {
	t, machines := k.t, k.azure.Machines()
	i := slices.IndexFunc(machines, func(m azuresim.Machine) bool { return m.HostName == node.Name })
	if i < 0 || node.Spec.ProviderID != machines[i].ProviderID {
		t.Fatalf("Node %s has the provider ID %q", node.Name, node.Spec.ProviderID)
	}
	reply, err := d.client.NodeGroupTemplateNodeInfo(t.Context(), &protos.GroupQuery{Id: fmt.Sprintf("workers/%s/zone%s/regular", machines[i].Size, machines[i].Zone)})
	check(t, err)
	var predicted corev1.Node
	check(t, predicted.Unmarshal(reply.GetNode()))
	for key, want := range predicted.Labels {
		if got, has := node.Labels[key]; (!has || got != want) && key != corev1.LabelHostname {
			t.Errorf("Node %s has %s=%s, and %q was predicted", node.Name, key, got, want)
		}
	}
	reserved := node.Status.Capacity.Cpu().MilliValue() - node.Status.Allocatable.Cpu().MilliValue()
	got := fmt.Sprint(node.Spec.Taints, node.Status.Allocatable.Pods(), reserved, node.Labels["node-role.kubernetes.io/worker"])
	if want := fmt.Sprint(predicted.Spec.Taints, predicted.Status.Allocatable.Pods(), 2000-predicted.Status.Allocatable.Cpu().MilliValue(), "yes"); got != want {
		t.Errorf("Node %s has the taints, pod limit, reserved CPU and role %s, and %s was predicted", node.Name, got, want)
	}
}

func TestRealKubeletsJoinWithTokensOfTheirOwn(t *testing.T) {
	k := newKubeadmCluster(t)
	values := mintingPool("{kubeadm: {preCommands: ['echo \"it''s: first\"']}}",
		"labels: {lane: web, node-role.kubernetes.io/worker: 'yes'}, taints: ['lane=web:NoSchedule'], tags: {azscaler-max-pods: '57', azscaler-reserved-cpu: 150m}")
	pod := k.install("--values", example("declared-pools"), "--values", scratch(t, values+"azureResourceGroup: "+azuresim.ResourceGroup+"\ncustomArgs: [--scan-interval=2s]"))
	k.wantConfinedToJoinTokens(pod.Spec.ServiceAccountName)
	replica := k.startReplica(pod, k.azure)

	check(t, k.cluster.Submit(t.Context(), cluster.Workload{
		Name: "web", Count: 2, Selector: map[string]string{"node-role.kubernetes.io/worker": "yes"},
		Tolerations: []corev1.Toleration{{Key: "lane", Operator: corev1.TolerationOpExists}},
	}))
	mostTokens := 0
	eventually(t, "both pods have a Node", func() bool {
		mostTokens = max(mostTokens, len(k.tokens()))
		k.bootNewVMs()
		pods, err := k.cluster.Pods(t.Context(), "web")
		return err == nil && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName == "" })
	})
	eventually(t, "no token is left", func() bool { return len(k.tokens()) == 0 })
	// Pods tolerate the taint not-ready, which the node controller lifts some seconds after a Node is Ready.
	check(t, k.cluster.AwaitNodes(t.Context(), 3))
	nodes, err := k.cluster.Nodes(t.Context())
	check(t, err)
	if len(k.data) != 2 || len(nodes) != 3 || mostTokens != 2 {
		t.Fatalf("%d VMs had %d tokens, and there are %d Nodes", len(k.data), mostTokens, len(nodes))
	}
	sockets, err := filepath.Glob(k.cluster.Dir + "/pod-*/azscaler/run/azscaler/grpc.sock")
	check(t, err)
	d, seen := dial(t, "unix://"+sockets[0]), map[string]bool{}
	for i, node := range slices.DeleteFunc(nodes, func(n corev1.Node) bool { return n.Name == "control-plane" }) {
		k.wantAsPromised(d, node)
		token := regexp.MustCompile(`tlsBootstrapToken: "(\w{6}\.\w{16})"`).FindStringSubmatch(k.data[node.Name])[1]
		if seen[token] || !kube.Ready(&node) || kube.HasTaint(&node, bootstrap.AwaitsLabels) || strings.Contains(replica.azscaler.Log(), token[7:]) {
			t.Errorf("the token of Node %s is not its own or is in the log, or the Node is not in service", node.Name)
		}
		seen[token] = true

		// The API server remembers an accepted token for 10 s, so it can outlive its Secret by that long.
		if err := cluster.Poll(t.Context(), 15*time.Second, func() bool { return k.refuses(token) }); err != nil {
			t.Fatalf("the token of Node %s still works: %v", node.Name, err)
		}
		// The same data on another host, without the pauses between its tries.
		again, err := k.network.Boot(t.Context(), "again", 20+i, strings.NewReplacer("pause in 5 15 30", "pause in 0", node.Name, "again").Replace(k.data[node.Name]))
		check(t, err)
		if status, err := again.Wait(t.Context()); err != nil || status == 0 || !strings.Contains(again.Log(), "Unauthorized") {
			t.Errorf("joining again with the data of %s ended with %d: %v", node.Name, status, err)
		}
	}
	replica.wantNothingForbidden(t)
}
