package apiserver

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/embed"
)

// startEtcd runs a single member that only this pod can reach: it listens on a socket file, and on no port.
func startEtcd(ctx context.Context, dataDir, runDir string) (*embed.Etcd, string, error) {
	socket := url.URL{Scheme: "unix", Path: filepath.Join(runDir, "etcd.sock")}
	config := embed.NewConfig()
	config.Dir = filepath.Join(dataDir, "etcd")
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{socket}, nil
	config.EnableGRPCGateway = false
	config.LogLevel = "error"
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, "", fmt.Errorf("starting the embedded etcd: %w", err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, socket.String(), nil
	case <-ctx.Done():
		etcd.Close()
		return nil, "", ctx.Err()
	}
}
