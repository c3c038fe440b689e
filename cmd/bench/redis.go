package main

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// popDue takes up to 1,000 due members, atomically. A crash then loses them, which is why users leave this design.
const popDue = `
local due = redis.call('ZRANGEBYSCORE', 'due', '-inf', ARGV[1], 'LIMIT', 0, 1000)
if #due > 0 then redis.call('ZREM', 'due', unpack(due)) end
return due`

func startRedisSet(ctx context.Context, work peerWork) func(command) {
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDRESS")})
	due := make(chan func())
	for range 100 {
		go func() {
			for do := range due {
				do()
			}
		}()
	}
	go func() {
		for range time.Tick(time.Second) {
			for {
				ids := must(client.Eval(ctx, popDue, nil, time.Now().UnixMilli()).StringSlice())
				if len(ids) == 0 {
					break
				}
				for i, url := range must(client.HMGet(ctx, "url", ids...).Result()) {
					due <- func() {
						check(work.do(ctx, url.(string), must(strconv.Atoi(ids[i])), func(pgx.Tx) error { return nil }))
					}
				}
			}
		}
	}()

	return func(c command) {
		must(client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for id := c.First; id < c.First+c.Count; id++ {
				if c.URL != "" {
					pipe.HSet(ctx, "url", id, c.URL)
				}
				pipe.ZAdd(ctx, "due", redis.Z{Score: float64(c.Due), Member: id})
			}
			return nil
		}))
	}
}
