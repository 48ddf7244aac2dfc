//! Paying through a flaky gateway on loopback, with a fallback for each of two kinds of error.

use std::{io, net::SocketAddr};

use retry_examples::Narrator;
use retry_runtime::{enable_retry, recover, retryable};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Debug, thiserror::Error)]
enum PayError {
    #[error("the gateway is busy")]
    Busy,
    #[error("the card was declined")]
    Declined,
    /// The card may have been charged, so this is not retried.
    #[error("no answer from the gateway")]
    NoAnswer(#[from] io::Error),
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Paid { receipt: String },
    Parked,
    AskedForAnotherCard,
}

struct Payments {
    gateway: SocketAddr,
    parked: Vec<u32>,
}

#[enable_retry]
impl Payments {
    #[retryable(
        include = PayError::Busy,
        max_attempts = 3,
        backoff(delay = 100, multiplier = 2, max_delay = 10_000, random = true),
        listeners = [Narrator],
    )]
    async fn pay(&mut self, order: u32) -> Result<Outcome, PayError> {
        let (mut connection, mut answer) = (TcpStream::connect(self.gateway).await?, String::new());
        connection.write_u32(order).await?;
        connection.read_to_string(&mut answer).await?;
        match answer.as_str() {
            "" => Err(PayError::NoAnswer(io::ErrorKind::UnexpectedEof.into())),
            "busy" => Err(PayError::Busy),
            "declined" => Err(PayError::Declined),
            _ => Ok(Outcome::Paid { receipt: answer }),
        }
    }

    #[recover(PayError::Busy)]
    fn park(&mut self, error: &PayError, order: u32) -> Outcome {
        println!("  recover: parking order {order}, since {error}");
        self.parked.push(order);
        Outcome::Parked
    }

    #[recover(PayError::Declined)]
    fn ask_for_another_card() -> Outcome {
        println!("  recover: asking for another card");
        Outcome::AskedForAnotherCard
    }
}

/// Order 1 goes through on the third request, order 2 never does, and order 3 is declined.
async fn gateway(listener: TcpListener) -> io::Result<()> {
    for request in 1.. {
        let (mut connection, _) = listener.accept().await?;
        let answer = match connection.read_u32().await? {
            1 if request >= 3 => "receipt-1",
            3 => "declined",
            _ => "busy",
        };
        connection.write_all(answer.as_bytes()).await?;
    }
    Ok(())
}

async fn run() -> anyhow::Result<Vec<Outcome>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut payments = Payments { gateway: listener.local_addr()?, parked: Vec::new() };
    tokio::spawn(gateway(listener));
    let mut outcomes = Vec::new();
    for order in 1..=3 {
        println!("order {order}");
        let outcome = payments.pay(order).await?;
        println!("  {outcome:?}");
        outcomes.push(outcome);
    }
    println!("parked for later: {:?}", payments.parked);
    Ok(outcomes)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn one_order_is_paid_and_each_fallback_fires() {
    assert_eq!(
        run().await.unwrap(),
        [Outcome::Paid { receipt: "receipt-1".into() }, Outcome::Parked, Outcome::AskedForAnotherCard]
    );
}
