// Usage: copy.js ADDRESS VALUE...
// Writes the values to "in", copies them to "out" in transactions that hold the group's offsets,
// and prints what a second group reads there and the offset that the first has committed.
'use strict';
const { Kafka, logLevel } = require('kafkajs');

const [address, ...values] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING });

// Calls back with each of the topic's records, and returns the consumer after the last.
async function read(groupId, topic, autoCommit, each) {
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  let left = values.length;
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error));
    const eachMessage = async ({ message }) => {
      await each(message);
      if (--left === 0) resolve();
    };
    consumer.run({ autoCommit, eachMessage }).catch(reject);
  });
  return consumer;
}

async function main() {
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic: 'in', messages: values.map((value) => ({ value })) });

  const copier = kafka.producer({ transactionalId: 'copier' });
  await copier.connect();
  const source = await read('copier', 'in', false, async ({ offset, value }) => {
    const aborted = await copier.transaction();
    await aborted.send({ topic: 'out', messages: [{ value: 'aborted' }] });
    await aborted.abort();

    const transaction = await copier.transaction();
    await transaction.send({ topic: 'out', messages: [{ value }] });
    const partitions = [{ partition: 0, offset: String(Number(offset) + 1) }];
    const topics = [{ topic: 'in', partitions }];
    await transaction.sendOffsets({ consumerGroupId: 'copier', topics });
    await transaction.commit();
  });
  const sink = await read('printer', 'out', true, ({ value }) => console.log(String(value)));

  const admin = kafka.admin();
  await admin.connect();
  const [{ partitions }] = await admin.fetchOffsets({ groupId: 'copier', topics: ['in'] });
  console.log(`committed ${partitions[0].offset}`);
  await Promise.all([producer, copier, source, sink, admin].map((client) => client.disconnect()));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
