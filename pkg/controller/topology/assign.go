package topology

import (
	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/keys"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/protocol"
)

// assign hands the record to every member that can be heard.
func (l loop) assign(stored *kube.Stored, instances []control.Instance) error {
	db := stored.Database
	leader, _ := stored.Topology.Leader()
	assignment := protocol.Assignment{Record: stored.Raw(), Domain: db.Host(db.MembersService()), After: stored.InForce.FailoverAfter}
	if source := control.Find(instances, leader.Pod); source.Pod != nil {
		assignment.PrimaryIP = source.Pod.Status.PodIP
		assignment.PrimaryServes = source.Is(leader) && source.Report.Serving && source.Report.Epoch == stored.Topology.Epoch
	}
	if secrets := l.Keys(stored); secrets != nil {
		assignment.Settings, assignment.Logins = settings(stored, secrets), []engine.Login{secrets.App()}
	}
	for _, instance := range instances {
		if member, known := instance.Member(); known {
			assignment.Member = member
			if err := l.Fleet.Assign(db, assignment); err != nil {
				return err
			}
		}
	}
	return nil
}

func settings(stored *kube.Stored, secrets keys.Keys) *engine.Settings {
	pair := func(name string) engine.KeyPair {
		return engine.KeyPair{Certificate: string(secrets.Pair(name).Certificate), Key: string(secrets.Pair(name).Key)}
	}
	return &engine.Settings{
		StorageBytes: stored.InForce.Size.Value(),
		CA:           stored.CA, Server: pair(keys.Server), Replication: pair(keys.Replication),
	}
}
