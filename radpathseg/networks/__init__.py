"""DS-UNETR++ and DRA-Net. `config` is free of torch; `build` makes a network from it."""
