"""Published models: their accuracy through `init`, and their speed beside `transformers`."""
