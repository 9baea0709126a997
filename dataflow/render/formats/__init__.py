"""Write a scene as text: `dot` and `mermaid`, in the colours of `theme`. `names` lists every format."""
