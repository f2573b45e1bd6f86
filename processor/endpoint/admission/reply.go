package admission

import (
	"context"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/share"
)

const (
	largeReply = 256 << 10
	// dropTime is how long an Envoy that is short of memory takes to drop a reply that is not read.
	dropTime = 3 * time.Second
	// spareHeap is what Envoy's ceiling allows beyond limits.buffers, with no stream open.
	spareHeap = 256 << 20
)

// PaceReply waits until a result may be sent. The processor cannot tell whether a client reads, so a large
// one counts as held in Envoy for dropTime. A caller who reads nothing then cannot outrun the dropping.
func (l *Load) PaceReply(ctx context.Context, caller string, result rawjson.Object, limits *config.Limits) {
	var size int64
	for _, member := range result {
		size += int64(len(member.Value))
	}
	if size < largeReply {
		return
	}
	capacity, holder := int64(limits.Buffers)+spareHeap, share.Caller(caller)
	size = min(size, capacity)
	if l.unread.Wait(ctx, size, capacity, share.Total, holder) == nil {
		time.AfterFunc(dropTime, func() { l.unread.Return(size, share.Total, holder) })
	}
}
