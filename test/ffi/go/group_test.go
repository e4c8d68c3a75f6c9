package user

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"librepl"
)

func TestClientProducesAndConsumesInAGroup(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	broker, err := librepl.StartBroker(librepl.Settings{"repl.topics": "orders"})
	check(err)
	defer broker.Close()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(broker.Address()), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("orders"))
	check(err)
	defer client.Close()

	var sent, received []string
	var records []*kgo.Record
	for number := range 100 {
		sent = append(sent, strconv.Itoa(number))
		records = append(records, &kgo.Record{Topic: "orders", Value: []byte(sent[number])})
	}
	check(client.ProduceSync(ctx, records...).FirstErr())
	for len(received) < len(sent) {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { received = append(received, string(r.Value)) })
	}
	check(client.CommitUncommittedOffsets(ctx))
	committed := client.CommittedOffsets()["orders"][0].Offset
	if !slices.Equal(received, sent) || committed != 100 {
		t.Fatalf("received %v, and committed %d", received, committed)
	}
}
