//! `mounted DATABASE --http ADDR`: a shop whose sessions also open its MCP endpoint.

use axum::extract::{self, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use toolweir::{Args, Caller, Callers, HttpOptions, Json, Scopes, Server, State, Tool, ToolError};

const TABLES: &str = "
    CREATE TABLE sessions (token TEXT PRIMARY KEY, user TEXT NOT NULL, scope TEXT NOT NULL);
    CREATE TABLE orders (user TEXT NOT NULL, item TEXT NOT NULL);
    INSERT INTO sessions VALUES ('t-buyer', 'buyer', 'shop:write'), ('t-guest', 'guest', 'shop:read');
";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    item: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Orders {
    items: Vec<String>,
}

async fn orders(State(pool): State<SqlitePool>, caller: Caller) -> Result<Json<Orders>, ToolError> {
    let query = sqlx::query_scalar("SELECT item FROM orders WHERE user = ? ORDER BY rowid");
    Ok(Json(Orders { items: query.bind(caller.subject()).fetch_all(&pool).await? }))
}

async fn order(
    State(pool): State<SqlitePool>,
    caller: Caller,
    Args(Order { item }): Args<Order>,
) -> Result<String, ToolError> {
    let query = sqlx::query("INSERT INTO orders VALUES (?, ?)");
    query.bind(caller.subject()).bind(&item).execute(&pool).await?;
    Ok(format!("Ordered {item}."))
}

/// The app's own authentication, in front of all its routes.
async fn sign_in(
    extract::State(pool): extract::State<SqlitePool>,
    mut request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let token = request.headers().get("x-session").and_then(|it| it.to_str().ok());
    let query = sqlx::query_as("SELECT user, scope FROM sessions WHERE token = ?").bind(token);
    let session: Option<(String, String)> =
        query.fetch_optional(&pool).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let (user, scope) = session.ok_or(StatusCode::UNAUTHORIZED)?;
    request.extensions_mut().insert(Caller::new("shop", user, Scopes::only([scope])));
    Ok(next.run(request).await)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Ok([_, database, _, address]) = <[_; 4]>::try_from(Vec::from_iter(std::env::args())) else {
        return Err("usage: mounted DATABASE --http ADDR".into());
    };
    let options = SqliteConnectOptions::new().filename(database).create_if_missing(true);
    let pool = SqlitePool::connect_with(options).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;

    let server = Server::builder("shop", "1.0.0")
        .tool(Tool::read("orders", orders))
        .tool(Tool::effect("order", order))
        .with_state(pool.clone())
        .build()?;
    let callers = Callers::from_request(|request| request.extensions.get::<Caller>().cloned());
    let mcp = server.http(callers, &HttpOptions::default())?;
    let app = Router::new()
        .route("/me", get(async |Extension(me): Extension<Caller>| me.subject().to_owned()))
        .route_service("/mcp", mcp.clone())
        .layer(middleware::from_fn_with_state(pool, sign_in));

    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on http://{}/mcp", listener.local_addr()?);
    let stop = async move {
        toolweir::shutdown_signal().await;
        mcp.wind_down();
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(stop).await?)
}
