//! An API that errs, hangs or is gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use toolweir_testkit::eventually;

use crate::*;

/// An API that gives this answer twice, and then succeeds.
fn failing_twice(answer: Answer) -> Rig {
    Rig::answering(
        things(),
        move |it| if it.number < 2 { answer.clone() } else { Answer::json("{}") },
    )
}

#[tokio::test]
async fn an_error_has_its_status_and_a_bounded_body() {
    let rig = Rig::answering(things(), |_| {
        Answer::new("422 Unprocessable Entity\ncontent-type: text/plain", "no ".repeat(100_000))
    });
    let refusal = refused(&rig.client().await, "api_post", json!({})).await;
    assert!(
        refusal.starts_with("The API api answered 422 Unprocessable Entity.\nno no")
            && refusal.len() < 4200
    );
    has(refusal, "left out");
}

#[tokio::test]
async fn a_read_is_retried_and_an_effect_is_not() {
    for answer in [
        Answer::new("503 Busy", ""),
        Answer::new("429 Slow\nretry-after: 0", ""),
        Answer::hang_up(),
    ] {
        let rig = failing_twice(answer.clone());
        assert_eq!(rig.sent("api_get", json!({})).await.number, 2);
        let rig = failing_twice(answer);
        refused(&rig.client().await, "api_post", json!({})).await;
        assert_eq!(rig.mock.received().len(), 1);
    }
}

#[tokio::test]
async fn retries_are_bounded_and_a_long_wait_is_left_to_the_caller() {
    let tomorrow =
        httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(86_400));
    for (head, attempts) in [
        ("503 Busy".into(), 3),
        ("500 Bug".into(), 1),
        ("429 Slow\nretry-after: 120".into(), 1),
        (format!("503 Busy\nretry-after: {tomorrow}"), 1),
    ] {
        let answer = Answer::new(&head, "");
        let rig = Rig::answering(things(), move |_| answer.clone());
        let refusal = refused(&rig.client().await, "api_get", json!({})).await;
        has(&refusal, head.split_once('\n').map_or(&head[..3], |it| it.1));
        assert_eq!(rig.mock.received().len(), attempts, "{refusal}");
    }
}

#[tokio::test]
async fn an_effect_is_retried_under_a_key_that_is_derived_from_ours() {
    let keys = |rig: &Rig| {
        Vec::from_iter(rig.mock.received().iter().map(|it| it.headers["idempotency-key"].clone()))
    };
    let mut rig = failing_twice(Answer::hang_up());
    rig.api.idempotency_header = Some("Idempotency-Key".into());
    // Each of these has a server of its own, which knows no earlier key.
    for key in [json!("ours"), json!("ours"), json!("other"), json!(null), json!(null)] {
        rig.sent("api_post", json!({ "idempotency_key": key })).await;
    }
    let mut sent = keys(&rig);
    assert!(sent.len() == 7 && !sent[0].contains("ours"));
    sent.dedup();
    assert_eq!(sent.len(), 4);

    let declared =
        json!({ "parameters": [{ "name": "Idempotency-Key", "in": "header", "required": true }] });
    let rig = Rig::new(one("post", "/p", declared));
    assert_eq!(rig.sent("api_op", json!({})).await.headers["idempotency-key"].len(), 36);
}

#[tokio::test]
async fn a_key_runs_again_only_after_proof_that_nothing_happened() {
    for (answer, words, requests) in [
        (Answer::new("403 No", ""), "403", 2),
        (Answer::new("500 Bug", ""), "may have happened", 1),
        (Answer::hang_up(), "outcome is unknown", 1),
    ] {
        let rig = failing_twice(answer);
        let client = rig.client().await;
        for _ in 0..2 {
            has(refused(&client, "api_post", json!({ "idempotency_key": "k" })).await, words);
        }
        assert_eq!(rig.mock.received().len(), requests);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadline_ends_the_request() {
    let mut rig = Rig::answering(things(), |_| Answer::silence());
    rig.api.timeout = Some(Duration::from_millis(500));
    let client = rig.client().await;
    has(refused(&client, "api_get", json!({})).await, "time limit");
    has(refused(&client, "api_post", json!({})).await, "outcome is unknown");
    eventually(|| rig.mock.abandoned() == rig.mock.received().len());
}

#[tokio::test(flavor = "multi_thread")]
async fn cancellation_ends_the_request_unless_a_retry_could_get_its_result() {
    let is_released = Arc::new(AtomicBool::new(false));
    let released = Arc::clone(&is_released);
    let mut rig = Rig::answering(things(), move |it| match it.number {
        0 | 1 => Answer::silence(),
        _ => {
            eventually(|| released.load(SeqCst));
            Answer::json("7")
        }
    });
    rig.api.timeout = Some(Duration::from_secs(3600));
    let (client, keyed) = (rig.client().await, json!({ "idempotency_key": "k" }));
    for (at, (tool, arguments)) in
        [("api_get", json!({})), ("api_post", json!({})), ("api_post", keyed.clone())]
            .into_iter()
            .enumerate()
    {
        let client = client.clone();
        let calling = tokio::spawn(async move { call(&client, tool, arguments).await });
        eventually(|| rig.mock.received().len() > at);
        calling.abort();
        assert!(calling.await.is_err());
    }
    eventually(|| rig.mock.abandoned() == 2);
    is_released.store(true, SeqCst);
    assert_eq!(
        (&ok(&client, "api_post", keyed).await["body"], rig.mock.received().len()),
        (&json!(7), 3)
    );
}

#[tokio::test]
async fn a_failing_api_is_shed_until_it_answers_again() {
    let mut rig = Rig::answering(things(), |it| {
        if it.number < 5 { Answer::hang_up() } else { Answer::json("{}") }
    });
    rig.api.retries = 0;
    let client = rig.client().await;
    for _ in 0..5 {
        has(refused(&client, "api_get", json!({})).await, "no whole answer");
    }
    let shed = refused(&client, "api_post", json!({})).await;
    assert!(
        shed.contains("was not called: it keeps failing") && !shed.contains("may have"),
        "{shed}"
    );
    while call(&client, "api_get", json!({})).await.is_error {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    ok(&client, "api_get", json!({})).await;
    assert_eq!(rig.mock.received().len(), 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hanging_api_takes_only_its_own_places() {
    let (mut hanging, mut other) =
        (Rig::answering(things(), |_| Answer::silence()), Rig::new(things()));
    (hanging.api.concurrency, other.api.name, other.api.concurrency) = (2, "other".into(), 1);
    let client =
        Client::new(&hanging.builder().await.items(other.service().await.items()).build().unwrap());
    for client in [client.clone(), client.clone()] {
        tokio::spawn(async move { call(&client, "api_get", json!({})).await });
    }
    eventually(|| hanging.mock.received().len() == 2);
    has(refused(&client, "api_get", json!({})).await, "yet to answer 2 requests");
    // Calls beyond the limit wait their turn while an API is answering.
    let get = || ok(&client, "other_get", json!({}));
    get().await;
    tokio::join!(get(), get(), get());
}

#[tokio::test]
async fn a_success_that_breaks_off_is_read_again_but_not_done_again() {
    let half = Answer::Send(b"HTTP/1.1 201 Created\r\ncontent-length: 99\r\n\r\n{".into());
    assert_eq!(failing_twice(half.clone()).sent("api_get", json!({})).await.number, 2);
    let rig = failing_twice(half);
    has(
        ok(&rig.client().await, "api_post", json!({})).await["note"].as_str().unwrap(),
        "broke off",
    );
}
