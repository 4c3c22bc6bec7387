"""A saved classifier as a web service. Run it with: uvicorn service:app"""

from fastapi import FastAPI, HTTPException

import rarefind

app, model = FastAPI(), rarefind.load("parcels.model")


@app.post("/classify")
def classify_item(item: dict) -> dict:
    try:
        (label,), (confidence,), (unfamiliar,) = model.classify(item)
    except rarefind.RarefindError as error:
        raise HTTPException(422, str(error)) from None
    return {"class": label, "confidence": float(confidence), "unfamiliar": bool(unfamiliar)}
