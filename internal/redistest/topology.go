package redistest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Topology is several servers behind one URL.
type Topology struct {
	URL string
	// Nodes are those that hold data.
	Nodes []Server
}

// Durable returns the arguments under which Redis loses nothing that it acknowledged.
func Durable() []string {
	return []string{"--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0"}
}

// Do runs one command on a connection of its own.
func (s Server) Do(args ...any) *redis.Cmd {
	rdb := redis.NewClient(&redis.Options{Addr: s.Addr(), Protocol: 2, MaxRetries: -1, DialerRetries: 1})
	defer rdb.Close()
	return rdb.Do(context.Background(), args...)
}

// await repeats a command until its answer holds some text.
func (s Server) await(text string, args ...any) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		answer := fmt.Sprint(s.Do(args...).Result())
		if strings.Contains(answer, text) {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s answers %v with %q, want %q", s.Addr(), args, answer, text)
		}
	}
}

// Follow makes s a replica, and waits until it is in step.
func (s Server) Follow(master Server) error {
	ip, port, _ := net.SplitHostPort(master.Addr())
	if err := s.Do("REPLICAOF", ip, port).Err(); err != nil {
		return err
	}
	return s.AwaitReplica()
}

// AwaitReplica waits until s is a replica that is in step.
func (s Server) AwaitReplica() error {
	return s.await("master_link_status:up", "INFO", "replication")
}

// NewSentinel starts a master, a replica and three sentinels.
func NewSentinel(tb testing.TB) Topology {
	tb.Helper()
	start := newSite(tb)
	master, replica := start(Durable()...), start(Durable()...)
	ip, port, _ := net.SplitHostPort(master.Addr())
	err, sentinels := replica.Follow(master), []Server{start("--sentinel"), start("--sentinel"), start("--sentinel")}
	for _, sentinel := range sentinels {
		err = errors.Join(err, sentinel.Do("SENTINEL", "MONITOR", "m", ip, port, 2).Err(),
			sentinel.Do("SENTINEL", "SET", "m", "down-after-milliseconds", 3000, "failover-timeout", 5000).Err())
	}
	for _, sentinel := range sentinels {
		err = errors.Join(err, sentinel.await("num-slaves 1 num-other-sentinels 2", "SENTINEL", "MASTER", "m"))
	}
	if err != nil {
		tb.Fatal(err)
	}
	url := fmt.Sprintf("redis+sentinel://%s?master_name=m&addr=%s&addr=%s", sentinels[0].Addr(), sentinels[1].Addr(), sentinels[2].Addr())
	return Topology{url, []Server{master, replica}}
}

// NewCluster starts three shards, each with a replica.
func NewCluster(tb testing.TB) Topology {
	tb.Helper()
	start, nodes := newSite(tb), make([]Server, 6)
	for i := range nodes {
		nodes[i] = start(append(Durable(), "--cluster-enabled", "yes", "--cluster-node-timeout", "3000", "--cluster-allow-replica-migration", "no")...)
	}
	cluster, err := formCluster(nodes)
	if err != nil {
		tb.Fatal(err)
	}
	return cluster
}

func startCluster() (*backend, error) {
	var nodes []Server
	b := &backend{stop: func() {
		for _, node := range nodes {
			node.remove()
		}
	}}
	for range shards {
		p, err := startProcess(nil, []string{"--cluster-enabled", "yes"})
		if err != nil {
			b.stop()
			return nil, err
		}
		nodes = append(nodes, Server{p})
	}
	cluster, err := formCluster(nodes)
	if b.url = cluster.URL; err != nil {
		b.stop()
		return nil, err
	}
	return b, nil
}

const shards, slots = 3, 16384

// formCluster makes masters of the first three nodes, and replicas of any others.
func formCluster(nodes []Server) (cluster Topology, err error) {
	ip, port, _ := net.SplitHostPort(nodes[0].Addr())
	meet := []any{"CLUSTER", "MEET", ip, port}
	if p, ok := nodes[0].host.(*process); ok {
		meet = append(meet, p.busPort)
	}
	cluster = Topology{"redis+cluster://" + nodes[0].Addr() + "?", nodes}
	for i, node := range nodes {
		if err = errors.Join(err, node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1).Err()); i < shards {
			err = errors.Join(err, node.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1).Err())
		}
		if i > 0 {
			err = errors.Join(err, node.Do(meet...).Err())
			cluster.URL += "&addr=" + node.Addr()
		}
	}
	for i, node := range nodes[shards:] {
		err = errors.Join(err, node.await("OK", "CLUSTER", "REPLICATE", nodes[i].ID()), node.AwaitReplica())
	}
	for _, node := range nodes {
		err = errors.Join(err, node.await("cluster_state:ok", "CLUSTER", "INFO"))
		for i, replica := range nodes[shards:] {
			err = errors.Join(err, node.await(replica.ID(), "CLUSTER", "REPLICAS", nodes[i].ID()))
		}
	}
	return cluster, err
}

// ID returns a Cluster node's id.
func (s Server) ID() string {
	return fmt.Sprint(s.Do("CLUSTER", "MYID").Val())
}

// Masters returns the nodes that take writes, the one that holds a key first.
func (t Topology) Masters(key string) []Server {
	var masters []Server
	for _, node := range t.Nodes {
		switch {
		case !strings.HasPrefix(fmt.Sprint(node.Do("ROLE").Val()), "[master"):
		case node.Do("EXISTS", key).Val() == int64(1):
			masters = slices.Insert(masters, 0, node)
		default:
			masters = append(masters, node)
		}
	}
	return masters
}
