// Package controller runs Ballast's loops on whichever replica holds the lease.
package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/layout"
	"github.com/ballast-db/ballast/internal/tracing"
	"github.com/ballast-db/ballast/pkg/controller/backup"
	"github.com/ballast-db/ballast/pkg/controller/operation"
	"github.com/ballast-db/ballast/pkg/controller/role"
	"github.com/ballast-db/ballast/pkg/controller/salvage"
	"github.com/ballast-db/ballast/pkg/controller/status"
	"github.com/ballast-db/ballast/pkg/controller/store"
	"github.com/ballast-db/ballast/pkg/controller/topology"
	"github.com/ballast-db/ballast/pkg/controller/volume"
	"github.com/ballast-db/ballast/pkg/controller/workload"
	ballastclient "github.com/ballast-db/ballast/pkg/generated/clientset/versioned/typed/ballast/v1"
)

// NewCommand returns the ballast-controller command.
func NewCommand() *cobra.Command {
	var (
		config                         control.Config
		kubeconfig, metrics, collector string
	)
	command := &cobra.Command{
		Use:          control.Name,
		Short:        "Run the databases that the ballast.db API describes",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if config.AgentImage == "" || config.StoreImage == "" {
				return errors.New("--agent-image and --store-image are required")
			} else if min(config.VerifyAtOnce, config.RollAtOnce) < 1 {
				return errors.New("--verify-at-once and --roll-at-once must be at least 1")
			}
			if err := connect(&config, kubeconfig); err != nil {
				return fmt.Errorf("finding the host cluster: %w", err)
			}
			return run(command.Context(), config, metrics, collector)
		},
	}
	flags := command.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "A kubeconfig file, for running outside a pod.")
	flags.StringVar(&config.Namespace, "namespace", "ballast-system", "The namespace that Ballast is installed in.")
	flags.StringVar(&config.AgentImage, "agent-image", "", "The image of ballast-agent that new databases get.")
	flags.StringVar(&config.StoreImage, "store-image", "", "The image of ballast-store.")
	flags.IntVar(&config.VerifyAtOnce, "verify-at-once", 3, "How many backups may be verified at once, in the whole cluster.")
	flags.IntVar(&config.RollAtOnce, "roll-at-once", 1, "How many databases may restart at once because their maintenance window has opened.")
	flags.StringVar(&config.ClusterDomain, "cluster-domain", "cluster.local", "The cluster's DNS domain, for the names in certificates.")
	flags.DurationVar(&config.ReplaceAfter, "replace-after", 15*time.Minute, "How long a node may be gone before its replicas are made again elsewhere.")
	flags.StringVar(&metrics, "metrics-address", ":9753", "Where to serve Prometheus metrics.")
	flags.StringVar(&collector, "tracing-endpoint", "", tracing.Usage)
	command.AddCommand(awaitCommand())
	return command
}

func run(ctx context.Context, config control.Config, metrics, collector string) (err error) {
	for program, tracer := range map[string]**tracing.Tracer{control.Name: &config.Tracer, layout.Agent: &config.AgentTracer} {
		if *tracer, err = tracing.New(ctx, collector, program); err != nil {
			return err
		}
		defer (*tracer).Close()
	}
	meters, loops := control.NewMeters()
	exported := &exporter{config: config}
	server, err := exported.serve(metrics, loops)
	if err != nil {
		return err
	}
	defer server.Close()
	return campaign(ctx, config, func(ctx context.Context) { lead(ctx, config, meters, exported) })
}

func connect(config *control.Config, kubeconfig string) error {
	rest, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	// The number of workers bounds the load. A shared rate limit would make the lease queue behind routine work.
	rest.QPS = -1
	if config.Ballast, err = ballastclient.NewForConfig(rest); err != nil {
		return err
	}
	// The caches would else be filled in JSON, which costs both sides several times as much.
	rest.ContentType = runtime.ContentTypeProtobuf
	config.Host, err = kubernetes.NewForConfig(rest)
	return err
}

// campaign stands again after losing the lease. Exiting would add the kubelet's back-off to every slow spell of
// the host's API.
func campaign(ctx context.Context, config control.Config, lead func(context.Context)) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		term, resign := context.WithCancel(ctx)
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: config.Namespace, Name: control.Name},
				Client:     config.Host.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: pod},
			},
			LeaseDuration: 5 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: 500 * time.Millisecond,
			// Every write is a compare-and-swap, so it does no harm if two terms overlap.
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					defer resign()
					lead(ctx)
				},
				OnStoppedLeading: func() {},
			},
		})
		if err == nil {
			elector.Run(term)
		}
		resign()
		if err != nil {
			return err
		}
	}
	return nil
}

func lead(ctx context.Context, config control.Config, meters control.Meters, exported *exporter) {
	world, err := control.Watch(ctx, config)
	if err != nil {
		klog.ErrorS(err, "Cannot lead")
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		return
	}
	exported.world.Store(world)
	defer exported.world.CompareAndSwap(world, nil)
	var (
		loops sync.WaitGroup
		rush  control.Rush
	)
	for _, loop := range []control.Loop{
		topology.New(world), role.New(world), salvage.New(world), workload.New(world), operation.New(world), status.New(world), volume.New(world),
		store.New(world), backup.New(world), backup.NewInventory(world),
	} {
		loops.Go(func() { loop.Run(ctx, meters, &rush) })
	}
	loops.Wait()
}
