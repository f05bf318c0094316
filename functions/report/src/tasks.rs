use axum::{Json, extract::State};
use sprag_protocol::{
    access::Scope,
    api::Page,
    worker::{Poll, Task, Word},
};
use sprag_service::{
    Access, Error, Person, Routes, Service,
    http::{Body, Path},
};

pub fn routes() -> Routes {
    let work = Access::Person(Scope::Work);
    Routes::default().post("/v1/queues/{queue}/tasks", work, "Take tasks under a lease", take).post(
        "/v1/queues/{queue}/tasks/{task}",
        work,
        "Keep, complete, fail or hand back a task",
        say,
    )
}

async fn take(
    State(service): State<Service>,
    person: Person,
    Path(queue): Path<String>,
    Body(poll): Body<Poll>,
) -> Result<Json<Page<Task>>, Error> {
    Ok(Json(Page { items: service.take_tasks(&queue, &poll, &person.name).await?, next: None }))
}

async fn say(
    State(service): State<Service>,
    person: Person,
    Path((queue, task)): Path<(String, String)>,
    Body(word): Body<Word>,
) -> Result<Json<&'static str>, Error> {
    service.hear_worker(queue, &task, word, person.name).await?;
    Ok(Json("ok"))
}
