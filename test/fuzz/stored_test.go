package fuzz

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/ballast-db/ballast/internal/archive"
	"github.com/ballast-db/ballast/internal/catalog"
	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/engine/postgres"
	"github.com/ballast-db/ballast/internal/fleet"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/protocol"
	"github.com/ballast-db/ballast/internal/record"
	"github.com/ballast-db/ballast/internal/topology"
)

func FuzzRecordsAndReports(f *testing.F) {
	const member = `{"pod": "shop-0", "claim": "", "volume": "v"}`
	for _, instances := range []string{"3", "-1"} {
		f.Add(`{"format": 1, "id": "a", "revision": 2, "spec": {"engine": "postgres", "instances": `+instances+`}, "template": {"spec": {}},
			"topology": {"epoch": 1, "primary": `+member+`, "members": [`+member+`], "rules": [{"quorum": 1}]}}`,
			`{"volume": "v", "data": "Present", "database": "a", "duty": "Lead", "epoch": 1, "stored": 2, "enforced": 2, "position": "0/1"}`)
	}
	f.Fuzz(func(t *testing.T, encoded, said string) {
		db, configMap := names.Database{Name: "shop"}, &corev1.ConfigMap{Data: map[string]string{record.Key: encoded}}
		kube.Mark(configMap, db, names.ComponentRecord)
		var report protocol.Report
		stored, err := kube.Read(db, configMap)
		if err != nil || stored.InForce.Engine == nil || json.Unmarshal([]byte(said), &report) != nil {
			return
		}
		require.LessOrEqual(t, stored.Replicas(), names.MaxInstances)
		instances := make([]control.Instance, stored.Replicas())
		for i := range instances {
			instances[i] = control.Instance{Name: db.Pod(i), Pod: &corev1.Pod{}, Claim: &corev1.PersistentVolumeClaim{}, View: fleet.View{Report: &report}}
		}
		topology.Next(control.Snapshot(stored, instances))
	})
}

func FuzzSurveys(f *testing.F) {
	f.Add(`{"id": "a", "head": {"number": 2, "forks": [{"epoch": 1, "piece": 3, "position": "0/3000000"}]}, "log": [{"epoch": 1, "first": 1, "next": 4}],
		"backups": [{"id": "b", "epoch": 1, "ended": "2026-03-01T00:00:00Z"}]}`)
	f.Fuzz(func(t *testing.T, encoded string) {
		var survey archive.Survey
		if json.Unmarshal([]byte(encoded), &survey) != nil {
			return
		}
		covers := postgres.Description().Covers
		if plan, err := archive.Choose([]*archive.Survey{&survey}, archive.Target{}, covers); err == nil {
			_, listed := survey.Find(plan.Backup.ID)
			require.True(t, listed)
		}
		survey.Range(covers)
		survey.Expired(covers, true, time.Now())
		for _, backup := range survey.Backups {
			survey.Trial(backup, covers)
		}
	})
}

func FuzzCatalogs(f *testing.F) {
	f.Add(`{format: 1, engines: {postgres: [{version: "17.10", image: a}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		offered, engine := catalog.From(&corev1.ConfigMap{Data: map[string]string{"catalog.yaml": text}}), postgres.Description()
		for _, release := range offered.Releases(engine) {
			_, found := offered.Find(engine, release.Version)
			require.True(t, found)
		}
	})
}
