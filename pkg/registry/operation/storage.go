// Package operation stores Operations, and serves the subresources of databases that start them.
package operation

import (
	"cmp"
	"strings"

	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/ballast-db/ballast/internal/serving"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// Storage returns the storage of operations and of the subresources that make them, by path.
func Storage(deps serving.Dependencies, databases rest.Getter) (map[string]rest.Storage, error) {
	main := strategy{
		ObjectTyper: deps.Scheme, NameGenerator: names.SimpleNameGenerator,
		controller: "system:serviceaccount:" + deps.Namespace + ":ballast-controller",
	}
	store := &registry.Store{
		NewFunc:                   func() runtime.Object { return &ballast.Operation{} },
		NewListFunc:               func() runtime.Object { return &ballast.OperationList{} },
		DefaultQualifiedResource:  v1.Resource("operations"),
		SingularQualifiedResource: v1.Resource("operation"),
		CreateStrategy:            main,
		UpdateStrategy:            main,
		DeleteStrategy:            main,
		ResetFieldsStrategy:       main,
		TableConvertor:            table(main.controller),
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: deps.Options}); err != nil {
		return nil, err
	}
	all := map[string]rest.Storage{"operations": operationREST{store}, "operations/status": serving.Status(store, statusStrategy{main})}
	for _, kind := range []v1.OperationType{v1.OperationSwitchover, v1.OperationRestart, v1.OperationRebuild, v1.OperationPromote, v1.OperationDrill} {
		all["databases/"+strings.ToLower(string(kind))] = &requestREST{kind: kind, databases: databases, operations: store}
	}
	return all, nil
}

type operationREST struct {
	*registry.Store
}

var (
	_ rest.StandardStorage    = operationREST{}
	_ rest.ShortNamesProvider = operationREST{}
	_ rest.CategoriesProvider = operationREST{}
)

func (operationREST) ShortNames() []string { return []string{"op"} }
func (operationREST) Categories() []string { return []string{"ballast"} }

func table(controller string) rest.TableConvertor {
	type op = *ballast.Operation
	return serving.Table[op]{
		{Name: "Database", Cell: func(o op) string { return o.Spec.Database }},
		{Name: "Type", Cell: func(o op) string { return string(o.Spec.Type) }},
		{Name: "Status", Cell: func(o op) string { return string(o.Status.Phase) }},
		{Name: "By", Cell: func(o op) string { return cmp.Or(strings.TrimPrefix(o.Spec.RequestedBy, controller), "ballast") }},
		{Name: "Age", Cell: func(o op) string { return metatable.ConvertToHumanReadableDateType(o.CreationTimestamp) }},
		{Name: "Message", Cell: func(o op) string { return o.Status.Message }},
		{Name: "Cause", Wide: true, Cell: func(o op) string { return o.Spec.Cause }},
	}
}
