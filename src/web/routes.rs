//! Which path gets which answer.

use std::sync::Arc;

use anyhow::{Result, bail};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::parameters::Parameters;
use super::reply::{self, Content, Refusal, Response};
use super::site::Site;
use super::{api, download, heatmap, metrics, page, page_api};

/// Its last argument is the product, for a path that has one.
type Handler = fn(&Site, Parameters, &str) -> Result<Content>;

pub async fn answer(site: &Arc<Site>, request: Parts) -> Response {
    route(site, request).await.unwrap_or_else(|error| reply::failure(&error))
}

async fn route(site: &Arc<Site>, request: Parts) -> Result<Response> {
    site.guard.admit(&request.headers)?;
    if request.method != Method::GET && request.method != Method::HEAD {
        bail!(Refusal(StatusCode::METHOD_NOT_ALLOWED, "it only reads".into()));
    }
    let parts = request.uri.path().split('/').skip(1);
    let parts: Vec<_> = parts.map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let parameters = Parameters::parse(request.uri.query().unwrap_or_default())?;
    let (handler, product): (Handler, &str) = match Vec::from_iter(parts.iter().map(|part| &**part))
        [..]
    {
        ["api", "status"] => (api::status, ""),
        ["api", "gaps"] => (api::gaps, ""),
        ["api", "gaps", product] => (api::gaps, product),
        ["api", "book", product] => (api::book, product),
        ["api", "export", kind, file] => {
            return download::export(site, kind, file, parameters, request.method == Method::HEAD)
                .await;
        }
        ["metrics"] => (metrics::metrics, ""),
        ["view", "products"] => (page_api::products, ""),
        ["view", "coverage"] => (page_api::coverage, ""),
        ["view", "ladder", product] => (page_api::ladder, product),
        ["view", "heatmap", product] => (heatmap::heatmap, product),
        [name] if let Some(file) = page::file(name) => return Ok(file),
        _ => bail!(
            "there is nothing here: try /, /api/status, /api/gaps, /api/book/PRODUCT or /api/export/KIND/PRODUCT.csv"
        ),
    };
    let encodings = request.headers.get("accept-encoding").and_then(|value| value.to_str().ok());
    let takes_gzip = encodings.unwrap_or_default().split(',').any(|name| name.trim() == "gzip");
    let product = product.to_owned();
    site.answer(takes_gzip, move |site| handler(site, parameters, &product)).await
}
