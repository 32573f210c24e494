"""Who gets in. It is middleware, so that it holds for every route and however the server was started."""
