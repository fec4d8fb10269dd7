// Package database stores Databases.
package database

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/ballast-db/ballast/internal/serving"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	"github.com/ballast-db/ballast/pkg/registry/operation"
)

// Storage returns the storage of databases, its subresources and the operations that they make, by path.
func Storage(deps serving.Dependencies) (map[string]rest.Storage, error) {
	main := strategy{ObjectTyper: deps.Scheme, NameGenerator: names.SimpleNameGenerator}
	store := &registry.Store{
		NewFunc:                   func() runtime.Object { return &ballast.Database{} },
		NewListFunc:               func() runtime.Object { return &ballast.DatabaseList{} },
		DefaultQualifiedResource:  v1.Resource("databases"),
		SingularQualifiedResource: v1.Resource("database"),
		PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: attributes}
		},
		BeginCreate:         admitter{deps}.beginCreate,
		BeginUpdate:         admitter{deps}.beginUpdate,
		CreateStrategy:      main,
		UpdateStrategy:      main,
		DeleteStrategy:      main,
		ResetFieldsStrategy: main,
		TableConvertor:      table(),
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: deps.Options, AttrFunc: attributes}); err != nil {
		return nil, err
	}
	if err := deps.Scheme.AddFieldLabelConversionFunc(v1.SchemeGroupVersion.WithKind("Database"), selectable); err != nil {
		return nil, err
	}
	all := map[string]rest.Storage{
		"databases":        &databaseREST{Store: store, host: deps.Host},
		"databases/status": serving.Status(store, statusStrategy{main}),
		"databases/scale":  &scaleREST{store: store},
	}
	operations, err := operation.Storage(deps, store)
	maps.Copy(all, operations)
	return all, err
}

func selectableFields(db *ballast.Database) fields.Set {
	return generic.AddObjectMetaFieldsSet(fields.Set{"spec.engine": engineName(db), "status.phase": string(db.Status.Phase)}, &db.ObjectMeta, true)
}

func attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	db := object.(*ballast.Database)
	return db.Labels, selectableFields(db), nil
}

func selectable(label, value string) (string, string, error) {
	if !selectableFields(&ballast.Database{}).Has(label) {
		return "", "", fmt.Errorf("cannot select by %q; use metadata.name, metadata.namespace, spec.engine or status.phase", label)
	}
	return label, value, nil
}
