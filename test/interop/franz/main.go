// Command franz drives a server with franz-go.
//
//	franz ADDRESS codecs TOPIC   sends records to one partition per codec, and reads them back
//	franz ADDRESS groups TOPIC   reads as a group, then commits a transaction
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	rounds          = 3
	recordsPerRound = 20
	patience        = 4 * time.Minute
)

func connect(address string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address))...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func produceRound(ctx context.Context, producer *kgo.Client, partition int32, round int) {
	var records []*kgo.Record
	for i := range recordsPerRound {
		value := fmt.Sprintf("%d %s", round*recordsPerRound+i, strings.Repeat("x", 200))
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		log.Fatal(err)
	}
}

func codecs(ctx context.Context, address, topic string) {
	var producers []*kgo.Client
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(),
		kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		producers = append(producers, connect(address, kgo.DefaultProduceTopic(topic),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec)))
	}
	consumer := connect(address, kgo.ConsumeTopics(topic))
	for round := range rounds {
		for partition, producer := range producers {
			produceRound(ctx, producer, int32(partition), round)
		}
		for left := len(producers) * recordsPerRound; left > 0; {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				log.Fatal(err)
			}
			fetches.EachRecord(func(record *kgo.Record) {
				fmt.Printf("%d %d %s\n", record.Partition, record.Offset, record.Value)
				left--
			})
		}
	}
}

func groups(ctx context.Context, address, topic string) {
	member := connect(address, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("g"))
	fetches := member.PollFetches(ctx)
	fmt.Println("group:", fetches.NumRecords(), fetches.Err(), member.CommitUncommittedOffsets(ctx))
	producer := connect(address, kgo.DefaultProduceTopic(topic), kgo.TransactionalID("x"))
	err := producer.BeginTransaction()
	if err == nil {
		err = producer.ProduceSync(ctx, kgo.StringRecord("v")).FirstErr()
	}
	if err == nil {
		err = producer.EndTransaction(ctx, kgo.TryCommit)
	}
	fmt.Println("transaction:", err)
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if os.Args[2] == "codecs" {
		codecs(ctx, os.Args[1], os.Args[3])
	} else {
		groups(ctx, os.Args[1], os.Args[3])
	}
}
