use std::{error::Error, time::Duration};

use librepl::{Broker, Start};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset};

const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn a_client_produces_and_consumes_in_a_group() -> Result<(), Box<dyn Error>> {
    let broker = Broker::start(&[])?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", broker.address());
    let values: Vec<_> = (0..100).map(|number| number.to_string()).collect();

    let producer: BaseProducer = config.create()?;
    for value in &values {
        let record = BaseRecord::<(), _>::to("orders").payload(value);
        producer.send(record).map_err(|(error, _)| error)?;
    }
    while producer.in_flight_count() > 0 {
        producer.poll(Duration::from_millis(10));
    }

    config
        .set("group.id", "g")
        .set("auto.offset.reset", "earliest");
    let consumer: BaseConsumer = config.create()?;
    consumer.subscribe(&["orders"])?;
    for value in &values {
        let message = consumer.poll(PATIENCE).ok_or("no record came")??;
        assert_eq!(message.payload(), Some(value.as_bytes()));
    }
    // A commit that names nothing fails if the automatic one has come first.
    consumer.commit(&consumer.position()?, CommitMode::Sync)?;
    let committed = consumer.committed(PATIENCE)?;
    assert_eq!(committed.elements()[0].offset(), Offset::Offset(100));
    assert_eq!(broker.reader("orders", 0, Start::Earliest)?.count(), 100);
    Ok(())
}
