//go:build e2e

package replay

import (
	"encoding/base64"
	"flag"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/azscaler/azscaler/test/cluster"
	"github.com/azscaler/azscaler/test/cluster/inprocess"
)

var record = flag.Bool("record", false, "replace "+recording)

// recorder stands between the autoscaler and azscaler.
type recorder struct {
	server *grpc.ClientConn

	mu      sync.Mutex
	started time.Time
	seen    map[string]bool
	text    []byte
}

func (r *recorder) forward(_ any, stream grpc.ServerStream) error {
	var message emptypb.Empty
	if err := stream.RecvMsg(&message); err != nil {
		return err
	}
	fullMethod, _ := grpc.MethodFromServerStream(stream)
	method, request := path.Base(fullMethod), message.ProtoReflect().GetUnknown()
	// One call at a time, so that the order in the file is the order that the server saw.
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started.IsZero() {
		r.started = time.Now()
	}
	at := time.Since(r.started).Milliseconds()
	reply, err := inprocess.Call(stream.Context(), r.server, method, request)
	if err != nil {
		return err
	}
	// To keep the file small, an exchange is left out if it has been seen since the last change.
	if method == "NodeGroupIncreaseSize" || method == "NodeGroupDeleteNodes" {
		clear(r.seen)
	}
	// Labels come in any order, hence the sorting.
	key := fmt.Sprintf("%s %x %x", method, slices.Sorted(slices.Values(request)), reply)
	if !r.seen[key] || method == "Refresh" {
		r.seen[key] = true
		r.text = fmt.Appendf(r.text, "%d %s %q\n", at, method, base64.StdEncoding.EncodeToString(request))
	}
	message.ProtoReflect().SetUnknown(reply)
	return stream.SendMsg(&message)
}

func TestRecord(t *testing.T) {
	if !*record {
		t.Skip("runs only with -record")
	}
	ctx := t.Context()
	c, err := cluster.Start(ctx)
	check(t, err)
	defer func() { check(t, c.Close()) }()
	azure, err := c.StartAzure(scenario)
	check(t, err)
	_, err = c.StartScheduler()
	check(t, err)
	_, err = c.StartAzscaler(ctx, azure, "--nodes="+groups[0], "--nodes="+groups[1])
	check(t, err)
	check(t, c.Submit(ctx, cluster.Workload{Name: "job", Count: 2}))

	conn, err := grpc.NewClient(c.Socket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer func() { check(t, conn.Close()) }()
	r := &recorder{server: conn, seen: map[string]bool{}}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(c.Dir, "recorder.sock")})
	check(t, err)
	proxy := grpc.NewServer(grpc.UnknownServiceHandler(r.forward))
	go func() { _ = proxy.Serve(listener) }() // a failure shows in the waits below
	defer proxy.Stop()

	flags, err := c.ExternalGRPC("unix://" + listener.Addr().String())
	check(t, err)
	autoscaler, err := c.StartAutoscaler(ctx, nil, slices.Concat(flags, cluster.Impatient(), []string{"--expander=price", "--v=1"})...)
	check(t, err)
	check(t, c.AwaitNodes(ctx, 3))
	check(t, c.Withdraw(ctx, "job"))
	check(t, c.AwaitNodes(ctx, 1))
	autoscaler.Stop(10 * time.Second)
	proxy.GracefulStop()

	const header = "# The stock cluster-autoscaler's requests. replay_test.go says how to record them again.\n"
	check(t, os.MkdirAll(filepath.Dir(recording), 0o750))
	check(t, os.WriteFile(recording, append([]byte(header), r.text...), 0o600))
}
