package resource

import (
	"context"

	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/internal/server/xxljob"
)

// scripts are the code of xxl-job's GLUE jobs.
func scripts() Descriptor[xxljob.Script, xxlJobScriptRequest, xxlJobScript] {
	const maxBody = 7 * xxljob.MaxSource // Escaped in JSON, a byte of source may take six.
	return Descriptor[xxljob.Script, xxlJobScriptRequest, xxlJobScript]{
		Info: Info{Name: "xxl-job-script", Plural: "xxl-job/scripts", Read: admin, Write: admin},
		Get:  xxljob.GetScript, List: xxljob.Scripts, View: scriptOf,
		Put: func(ctx context.Context, s Store, name string, body xxlJobScriptRequest) (xxljob.Script, bool, error) {
			return xxljob.PutScript(ctx, s.DB, xxljob.Script{Name: name, Type: body.Type, Source: body.Source})
		},
		Delete: xxljob.DeleteScript,

		GetRoute:    rest.Operation{ID: "getXxlJobScript", Summary: "Get a script"},
		ListRoute:   rest.Operation{ID: "listXxlJobScripts", Summary: "List the scripts, without their sources"},
		PutRoute:    rest.Operation{ID: "putXxlJobScript", Summary: "Store the script of a GLUE job", MaxBody: maxBody},
		DeleteRoute: rest.Operation{ID: "deleteXxlJobScript", Summary: "Delete a script"},
	}
}

type xxlJobScript struct {
	Name       string       `json:"name"`
	Type       string       `json:"type"`
	Source     string       `json:"source,omitempty" doc:"Left out of a list."`
	ModifiedAt rest.Instant `json:"modified_at"`
	ModifiedBy *string      `json:"modified_by"`
}

func scriptOf(s xxljob.Script) xxlJobScript {
	return xxlJobScript{s.Name, s.Type, s.Source, rest.InstantOf(s.ModifiedAt), rest.OrNull(s.ModifiedBy)}
}

type xxlJobScriptRequest struct {
	Type   string `json:"type" doc:"xxl-job's glueType, such as GLUE_SHELL."`
	Source string `json:"source" doc:"Up to 512 KiB. It runs on the executors, with their rights."`
}
