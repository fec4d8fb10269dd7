// +k8s:openapi-gen=true
// +k8s:openapi-model-package=db.ballast.v1
// +k8s:deepcopy-gen=package
// +k8s:conversion-gen=github.com/ballast-db/ballast/pkg/apis/ballast
// +k8s:defaulter-gen=TypeMeta
// +groupName=ballast.db

// Package v1 is the ballast.db/v1 API.
package v1
